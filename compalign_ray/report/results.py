"""Write all that a run leaves for its reader."""

from dataclasses import dataclass

from compalign_ray.report.findings import Comparison, compare
from compalign_ray.report.tables import write_tables
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import PAGE, Study


@dataclass(frozen=True)
class Results:
    snapshot: Snapshot
    comparisons: dict[str, Comparison]


def write_results(study: Study, snapshot: Snapshot, *, page: bool = True) -> Results:
    comparisons = {}
    try:
        comparisons = compare(study, snapshot)
    finally:  # a damaged file of predictions costs only the comparison columns
        write_tables(study.files, snapshot, comparisons)
    if page:
        from compalign_ray.report.page import render

        study.files.write(PAGE, render(study, snapshot, comparisons).encode())
    return Results(snapshot, comparisons)
