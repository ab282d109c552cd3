"""The Python interface: run a study, read its tables, export a model and predict with it.

Every function raises `compalign_ray.errors.CompalignError` where the command would print a message.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from compalign_ray.cores import limited_cores
from compalign_ray.export.exporting import export_model
from compalign_ray.export.writing import COMMONEST, INCOMPLETE
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.ensemble import load_classifier
from compalign_ray.inference.parser import Parser
from compalign_ray.report.findings import find
from compalign_ray.report.tables import summary_table, trials_table
from compalign_ray.report.verdict import verdict
from compalign_ray.search.clock import stopwatch
from compalign_ray.search.driver import run_study
from compalign_ray.search.executors import choose_executor
from compalign_ray.space.durations import budget_change
from compalign_ray.space.loading import load_space
from compalign_ray.store.location import open_files
from compalign_ray.store.study import Study

__all__ = ["Parser", "StudyTables", "TextClassifier", "export", "load_model", "load_parser", "read", "run"]


@dataclass(frozen=True)
class StudyTables:
    complete: bool
    trials: pa.Table
    summary: pa.Table
    verdict: list[str]


def run(
    space: str | Path,
    out: str | Path,
    *,
    changes: Sequence[str] = (),
    address: str | None = None,
    in_process: bool = False,
    budget: str | float | None = None,
    cpus: int | None = None,
) -> StudyTables:
    """Do what `compalign-search run` does, without showing progress.

    Args:
        space: A YAML file, or the name of a shipped space.
        out: The folder or the s3:// address that keeps the study.
        changes: Each is what `--set` takes.
        address: The Ray cluster to join. Without one, a private Ray starts on this machine.
        in_process: Whether to run one trial at a time in this process, with no Ray.
        budget: The time limit, as seconds or as a text such as "10m".
        cpus: The most of this machine's cores to use.
    """
    elapsed = stopwatch()
    executor = choose_executor(address, in_process=in_process)
    with limited_cores(cpus):
        expansion = load_space(space, [*changes, *budget_change(budget, "budget")])
        run_study(expansion, str(out), executor, elapsed=elapsed)
    return read(out)


def read(out: str | Path) -> StudyTables:
    """The tables as they stand now, also while a run is going."""
    study = Study(open_files(str(out)))
    snapshot = study.snapshot()
    findings = find(study, snapshot)
    tables = trials_table(snapshot), summary_table(snapshot, findings)
    return StudyTables(snapshot.complete, *tables, verdict(snapshot, findings))


def export(
    out: str | Path,
    folder: str | Path,
    *,
    cell: str | None = None,
    cheapest: bool = False,
    refit: bool = False,
    words: int = COMMONEST,
    changes: Sequence[str] = (),
) -> None:
    """Export as `compalign-search export` does, to a folder or to S3, and warn if the study is incomplete.

    Each of `changes` is what `--set` takes, and says where an input is now.
    """
    exported = export_model(str(out), str(folder), cell, words, changes, cheapest=cheapest, refit=refit)
    if not exported.description["study_complete"]:
        warnings.warn(INCOMPLETE, stacklevel=2)


def load_model(folder: str | Path) -> TextClassifier:
    """Load an exported classifier from a folder or from S3."""
    return load_classifier(folder)


def load_parser(folder: str | Path) -> Parser:
    """Load an exported parser from a folder or from S3."""
    return Parser(folder)
