"""Compare the graphs' answers with torch's on the dev split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.rows import text_columns
from compalign_ray.errors import CompalignError
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.metrics import METRICS
from compalign_ray.progress import Reporter

TOLERANCE = 1e-4
"""For probabilities. For a regression's numbers it is a share of the range of dev's scores."""
_CHUNK = 512


class Dev:
    """The dev rows whose texts are not blank, since no model predicts for the others."""

    def __init__(self, rows: pa.Table, model: TextClassifier, reporter: Reporter) -> None:
        self._model = model
        self._reporter = reporter
        columns = [rows[name].to_pylist() for name in text_columns(rows)]
        kept = [row for row in range(len(rows)) if all(column[row].strip() for column in columns)]
        self.rows = len(kept)
        self._targets = model.kind.targets(rows["label"].to_pylist(), model.labels)[kept]
        self._chunks = [
            [[column[row] for row in kept[start : start + _CHUNK]] for column in columns]
            for start in range(0, len(kept), _CHUNK)
        ]

    def of_graphs(self, folder: Path, stage: str) -> "Answers":
        model = OnnxModel(folder)
        parts = []
        with self._reporter.stage(stage, len(self._chunks)) as done:
            for chunk in self._chunks:
                parts.append(model.decide(*chunk))
                done(len(parts))
        values, answers = map(np.concatenate, zip(*parts, strict=True))
        return Answers(values, float(METRICS[self._model.description["shape"]["metric"]](self._targets, answers)))

    def check(self, graphs: "Answers") -> float:
        """Return the largest difference from torch's probabilities or numbers, or raise if it is too large."""
        model = self._model
        parts = []
        answered: list[bool] = []
        with self._reporter.stage("Predicting dev with torch", len(self._chunks)) as done:
            for chunk in self._chunks:
                result = model.predict(*chunk)
                parts.append(result.probabilities if model.labels else np.array(result.labels, float)[:, None])
                answered.extend(~result.unknown)
                done(len(parts))
        expected = np.concatenate(parts)[answered]
        unit = 1 if model.labels else (np.ptp(self._targets) or np.abs(self._targets).max() or 1)
        difference = float(np.abs(graphs.values[answered] - expected).max(initial=0) / unit)
        if not difference <= TOLERANCE:
            raise CompalignError(
                f"On dev, the ONNX graphs of {model.description['cell']} differ from the model by {difference:.1e}, "
                f"and the limit is {TOLERANCE:.0e}, so nothing was exported. Leave out --format, or export another "
                "--cell."
            )
        return difference


@dataclass(frozen=True)
class Answers:
    values: np.ndarray
    """Each row's probabilities, or its number."""
    score: float
