"""`predictions.parquet`: a row for each test example, with what each cell predicts for it."""

from typing import Any

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.tracing import origins
from compalign_ray.errors import InputError
from compalign_ray.report.findings import Findings
from compalign_ray.report.mistakes import kind_of, token_columns
from compalign_ray.report.runs import read_texts
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study

PREDICTIONS = "predictions.parquet"


def predictions_table(study: Study, snapshot: Snapshot, findings: Findings) -> pa.Table:
    """Each cell speaks through the seed that `export` would take. `prediction` is that of the recommended cell."""
    if not findings.tested:
        raise InputError(
            f"No run in {study.files.location} has scored the test split, so there are no predictions. "
            "Run the study to its end with confirm.seeds of 1 or more."
        )
    names = snapshot.plan.labels
    best = next(iter(findings.tested.values()))
    kind = kind_of(best.runs)
    labels = best.runs.labels
    texts = read_texts(study, best.runs.fold_sizes)
    columns: dict[str, Any] = {
        "example": np.arange(1, len(labels) + 1),
        "text": texts["text"],
        **token_columns(texts),
        "label": kind.shown(labels, names),
        "prediction": kind.shown(best.predictions, names),
    }
    if best.runs.fold_starts:
        columns["fold"] = best.runs.folds + 1
    if best.confidences is not None:
        columns["confidence"] = best.confidences[best.chosen]
    for name, result in findings.tested.items():
        columns[f"prediction of {name}"] = kind.shown(result.predictions, names)
    return pa.table(columns | origins(texts))
