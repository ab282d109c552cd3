"""Take the models and the table of `api.evaluate` in whichever form they are given."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from compalign_ray.errors import InputError
from compalign_ray.evaluation.files import Scorable, load_for_evaluation
from compalign_ray.in_python.tables import as_parquet
from compalign_ray.inference.given_texts import is_table
from compalign_ray.inputs.fetch import fetch
from compalign_ray.progress import WARNINGS

GivenModel: TypeAlias = str | Path | Scorable
GivenModels: TypeAlias = GivenModel | Sequence[GivenModel] | Mapping[str, GivenModel]


def named_models(given: GivenModels) -> dict[str, Scorable]:
    """Load each model that is a folder. Unless a dict names them, a folder is its name and a loaded model a number."""
    if not isinstance(given, Mapping):
        listed = [given] if isinstance(given, str | Path | Scorable) else list(given)
        names = [f"model {n}" if isinstance(each, Scorable) else str(each) for n, each in enumerate(listed, 1)]
        if len(set(names)) < len(names):
            raise InputError("A model is given twice. Give each once.")
        given = dict(zip(names, listed, strict=True))
    if not given or not all(isinstance(each, str | Path | Scorable) for each in given.values()):
        raise InputError("`models` needs one classifier or more. Give each as its folder, or as `load_model` gives it.")
    return {
        str(name): each if isinstance(each, Scorable) else load_for_evaluation(each, WARNINGS)
        for name, each in given.items()
    }


@contextmanager
def as_file(table: Any) -> Iterator[Path]:
    """Yield the path of a file, or of a table in memory as the Parquet file that a study would read."""
    if isinstance(table, str | Path):
        yield fetch(str(table), WARNINGS)
        return
    if not is_table(table):
        raise InputError(f"`table` is of type {type(table).__name__}. Give a DataFrame, a dict of columns or a path.")
    with tempfile.TemporaryDirectory(prefix="compalign-table-") as scratch:
        path = Path(scratch, "table.parquet")
        path.write_bytes(as_parquet(table, "The table"))
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), "The table")) from None
