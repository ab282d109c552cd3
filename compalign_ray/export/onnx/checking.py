"""Compare the graphs' answers with torch's on the dev split."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.features.columns import feature_columns
from compalign_ray.corpora.rows import text_columns
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.export.onnx.tracing import Unsupported
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.predictor import Predictor
from compalign_ray.metrics import METRICS
from compalign_ray.progress import Reporter

TOLERANCE = 1e-4
"""For probabilities. For a regression's numbers it is a share of the range of dev's scores."""
_CHUNK = 512
_EXTREME_WORDS = (1, 600)
"""Texts of these lengths are checked too, since tracing keeps only one side of a branch on the length."""


class Dev:
    """The dev rows that get a prediction."""

    def __init__(self, rows: pa.Table, model: TextClassifier, reporter: Reporter) -> None:
        self._model = model
        self._reporter = reporter
        columns = model.layout.columns([rows[name].to_pylist() for name in text_columns(rows) + feature_columns(rows)])
        kept = model.layout.answerable(columns)
        self._columns = [[column[row] for row in kept] for column in columns]
        self.targets = model.kind.targets(rows["label"].to_pylist(), model.labels)[kept]

    def score(self, graphs: OnnxModel, stage: str) -> tuple[np.ndarray, float]:
        """Return the graphs' unscaled probabilities, and their score."""
        values, answers = self._vote(graphs, stage)
        return values, float(METRICS[self._model.description["shape"]["metric"]](self.targets, answers))

    def check(self, folder: Path) -> dict[str, float]:
        """Return the score and the largest difference from torch, or raise Unsupported if that is too large."""
        model = self._model
        extremes = []
        words = [next((cell.split() for cell in column if cell.strip()), []) for column in self._columns]
        texts = len(model.text_columns)
        for count in _EXTREME_WORDS:
            row = [[" ".join((cell * count)[:count])] for cell in words[:texts]]
            row += [column[:1] for column in self._columns[texts:]]
            with suppress(RuntimeError, IndexError):  # a model of the user's need not take every length
                extremes.append((row, model.vote(row)[0]))
        try:
            graphs = OnnxModel(folder)
            values, score = self.score(graphs, "Predicting dev with ONNX")
            found = np.concatenate([values, *(graphs.vote(row)[0] for row, _ in extremes)])
        except Exception as error:  # ONNX Runtime's errors have no other base
            raise Unsupported(f"it that ONNX Runtime can run ({str(error).splitlines()[0][:200]})") from None
        expected = np.concatenate([self._vote(model, "Predicting dev with torch")[0], *(row for _, row in extremes)])
        found, expected = (model.mixing.scaled(v, model.description.get("temperature", 1)) for v in (found, expected))
        unit = 1 if model.labels else (np.ptp(self.targets) or np.abs(self.targets).max() or 1)
        difference = float(np.abs(found - expected).max() / unit)
        if not difference <= TOLERANCE:
            raise Unsupported(f"it within {TOLERANCE:.0e}: the graphs differ from the model by {difference:.1e}")
        return {"dev_rows": len(self.targets), "difference": difference, "dev_score": score}

    def _vote(self, model: Predictor, stage: str) -> list[np.ndarray]:
        parts = []
        with self._reporter.stage(stage, len(self.targets)) as done:
            for start in range(0, len(self.targets), _CHUNK):
                done(start)
                parts.append(model.vote([column[start : start + _CHUNK] for column in self._columns]))
        return list(map(np.concatenate, zip(*parts, strict=True)))
