"""The Python interface: run a study, read its tables, export a model and predict with it.

Every function raises `compalign_ray.errors.CompalignError` where the command would print a message.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from compalign_ray.export.writing import COMMONEST, export_model
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.parser import Parser
from compalign_ray.report.findings import compare, verdict
from compalign_ray.report.tables import summary_table, trials_table
from compalign_ray.search.driver import run_study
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


def run(space: str | Path, out: str | Path, *, changes: Sequence[str] = (), address: str | None = None) -> StudyTables:
    """As `compalign-search run`, without its progress. Each of `changes` is what `--set` takes."""
    run_study(load_space(space, changes), str(out), address)
    return read(out)


def read(out: str | Path) -> StudyTables:
    """The tables as they stand now, also while a run is going."""
    study = Study(open_files(str(out)))
    snapshot = study.snapshot()
    comparisons = compare(study, snapshot)
    tables = trials_table(snapshot), summary_table(snapshot, comparisons)
    return StudyTables(snapshot.complete, *tables, verdict(snapshot, comparisons))


def export(out: str | Path, folder: str | Path, *, cell: str | None = None, words: int = COMMONEST) -> None:
    """As `compalign-search export`."""
    export_model(str(out), folder, cell, words)


def load_model(folder: str | Path) -> TextClassifier:
    return TextClassifier(folder)


def load_parser(folder: str | Path) -> Parser:
    return Parser(folder)
