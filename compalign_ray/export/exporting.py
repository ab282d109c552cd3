"""Export a study's best model: `writing` makes its files, and `placing` puts them where the user asked."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import safetensors

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.features.columns import feature_columns
from compalign_ray.corpora.rows import text_columns
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.export.choosing import choose
from compalign_ray.export.locations import located_space
from compalign_ray.export.writing import COMMONEST, INCOMPLETE, write_model
from compalign_ray.inference.ensemble import load_any_model
from compalign_ray.inference.held_files import HeldFiles, write_contents
from compalign_ray.inference.manifest import check_format, write_description
from compalign_ray.inference.placing import open_destination, place
from compalign_ray.inputs.cache import files_in
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.report.findings import cheapest_cell, find_alone
from compalign_ray.report.limits import NO_LIMITS, CostLimits, best_within
from compalign_ray.report.numbers import size_text
from compalign_ray.report.ranking import has_collapsed
from compalign_ray.report.verdict import below_majority
from compalign_ray.space.schema import Space
from compalign_ray.store.files import Files
from compalign_ray.store.location import is_s3
from compalign_ray.store.opening import open_study
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study


@dataclass(frozen=True)
class Exported:
    """The description of a model that has been exported, and the size of its files in bytes."""

    description: dict[str, Any]
    size: int
    space: Space
    """The study's space, with its inputs where they are now."""


def export_model(
    out: str,
    destination: str,
    cell: str | None = None,
    commonest: int = COMMONEST,
    changes: Sequence[str] = (),
    reporter: Reporter = SILENT,
    *,
    task: str | None = None,
    cheapest: bool = False,
    limits: CostLimits = NO_LIMITS,
    refit: bool | None = None,
    format: str = "torch",
) -> Exported:
    """Export the best model of the study in `out`, or of its `task`. Each of `changes` says where an input is now."""
    check_format(format)
    study = open_study(out, reporter, task=task)
    target = open_destination(destination)
    snapshot = study.snapshot()
    choice = choose(study, snapshot, _wanted_cell(study, snapshot, cell, limits, cheapest=cheapest))
    fold = choice.runs[0].study
    space = located_space(fold, [runs[0].trial for runs in choice.networks], changes, reporter)
    _check_parser_is_elsewhere(space, target)
    if format != "torch" and space.task.kind.tagging:  # refused here, before a refit takes minutes
        raise InputError("A tagger cannot be exported to ONNX. Leave out --format.")
    with _assembling() as folder:
        description = write_model(folder, choice, space, commonest, reporter, refit)
        _check_size(choice.cell.name, _size(folder), limits)
        _complete(folder, description, format, partial(dev_rows, space), reporter)
        size = _size(folder)
        place(load_any_model(folder).files, target, reporter)  # only a model that loads replaces another
    if not snapshot.complete:
        reporter.note(INCOMPLETE)
    if has_collapsed(snapshot, choice.cell):
        reporter.note(f"{choice.cell.name} collapsed: this model gives nearly every text the same answer.")
    elif warning := below_majority(find_alone(study, snapshot, choice.cell), choice.cell):
        reporter.note(warning)
    return Exported(description, size, space)


def export_again(files: HeldFiles, destination: str, format: str, dev: pa.Table, reporter: Reporter) -> None:
    """Export a loaded model in a format that adds to it. Its graphs are checked on the rows of `dev`."""
    check_format(format)
    target = open_destination(destination)
    with _assembling() as folder:
        write_contents(folder, files.contents())
        _complete(folder, dict(files.description), format, lambda: dev, reporter)
        place(load_any_model(folder).files, target, reporter)


def dev_rows(space: Space) -> pa.Table:
    """Return the texts, the features and the labels of a study's dev split."""
    rows = load_corpus(space.task, space.seed, SILENT).splits["dev"]
    names = [*text_columns(rows), *feature_columns(rows), "label"]
    return rows.select([name for name in names if name in rows.column_names])


def _wanted_cell(
    study: Study, snapshot: Snapshot, cell: str | None, limits: CostLimits, *, cheapest: bool
) -> str | None:
    """Return the name of the cell that the options choose, or None for the recommended one."""
    options = [*["--cheapest"] * cheapest, *["--cell"] * bool(cell), *list(limits.given)[:1]]
    if len(options) > 1:
        raise InputError(f"{options[0]} and {options[1]} each choose a cell. Leave one of them out.")
    if limits.given:
        return best_within(snapshot, limits).name
    return cheapest_cell(study, snapshot).name if cheapest else cell


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))


def _check_size(cell: str, size: int, limits: CostLimits) -> None:
    """A refit and the vectors of further words can make an export larger than the study's model."""
    if not limits.allows_size(size):
        raise InputError(
            f"--max-mb: {cell} is within the limit in the study, but its export would take {size_text(size)}. "
            "Raise the limit, or make the export smaller with --words 0 or --no-refit."
        )


@contextmanager
def _assembling() -> Iterator[Path]:
    """Yield a temporary folder for a model's files."""
    with tempfile.TemporaryDirectory(prefix="compalign-export-") as scratch:
        try:
            yield Path(scratch)
        except (OSError, safetensors.SafetensorError) as error:
            raise CompalignError(
                f"Cannot assemble the model in {Path(scratch).parent}: {error}. "
                "If that disk is full, free some space or set TMPDIR to another."
            ) from None


def _complete(
    folder: Path, description: dict[str, Any], format: str, dev: Callable[[], pa.Table], reporter: Reporter
) -> None:
    """Add what the format has beside torch's files, and write the description."""
    if format != "torch":
        from compalign_ray.export.onnx.adding import add_onnx

        add_onnx(folder, description, dev(), reporter, int8=format == "onnx-int8")
    write_description(folder, description)


def _check_parser_is_elsewhere(space: Space, target: Files) -> None:
    def real(location: str) -> Path:
        return Path(location) if is_s3(location) else Path(location).resolve()

    if space.task.parser and real(space.task.parser).is_relative_to(real(target.location)):
        raise InputError(f"{target.location} holds the parser that this study reads. Give a new or empty folder.")
