"""Write all that a run leaves for its reader."""

from dataclasses import dataclass

from compalign_ray.report.findings import NO_FINDINGS, Findings, find
from compalign_ray.report.predictions import PREDICTIONS, predictions_table
from compalign_ray.report.tables import write_parquet, write_tables
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import PAGE, Study


@dataclass(frozen=True)
class Results:
    snapshot: Snapshot
    findings: Findings

    @property
    def complete(self) -> bool:
        return self.snapshot.complete


def write_results(study: Study, snapshot: Snapshot, *, page: bool = True) -> Results:
    findings = NO_FINDINGS
    try:
        findings = find(study, snapshot)
    finally:  # a damaged file of predictions costs only the comparison columns
        write_tables(study.files, snapshot, findings)
    if page:
        write_page(study, snapshot, findings)
    return Results(snapshot, findings)


def write_page(study: Study, snapshot: Snapshot, findings: Findings) -> None:
    """Write the page, and the file of predictions that it points to."""
    from compalign_ray.report.page import render

    study.files.write(PAGE, render(study, snapshot, findings).encode(errors="replace"))  # a path need not be UTF-8
    if findings.tested:
        write_parquet(study.files, PREDICTIONS, predictions_table(study, snapshot, findings))
    else:
        study.files.delete(PREDICTIONS)
