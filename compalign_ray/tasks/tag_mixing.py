"""How a tagger's probabilities are calibrated, averaged and decoded. They have a row for each token of each frame."""

import numpy as np

from compalign_ray import bio
from compalign_ray.metrics import METRICS
from compalign_ray.tasks.mixing import Mixing


class TagMixing(Mixing):
    """Each row has one tag, whatever its neighbours have."""

    def evidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """A tag that train lacks has no probability in any model, and so is no evidence."""
        known = labels < probabilities.shape[1]
        return np.where(known, super().evidence(labels * known, probabilities), 1)


class SpanMixing(TagMixing):
    """The rows' tags make spans. A model gives a frame's first row no chance of being inside one."""

    def scaled(self, probabilities: np.ndarray, temperature: float) -> np.ndarray:
        impossible = (probabilities == 0) & bio.is_inside(np.arange(probabilities.shape[1]))
        scaled = super().scaled(probabilities, temperature) * ~impossible
        return scaled / scaled.sum(1, keepdims=True)

    def decide(self, probabilities: np.ndarray, outside_factor: float = 1.0) -> np.ndarray:
        """Return the likeliest valid sequence, once the probabilities of O are multiplied by `outside_factor`."""
        from compalign_ray.models.kernels.chain import likeliest_spans

        return likeliest_spans(np.ascontiguousarray(probabilities, np.float32), outside_factor)

    def mistake(self, probabilities: np.ndarray) -> np.ndarray:
        return TagMixing().mistake(probabilities)

    def collapsed(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> bool:
        return bool(labels.any()) and super().collapsed(labels, predictions, metric)

    def beside(self, labels: np.ndarray, predictions: np.ndarray, metric: str) -> dict[str, float]:
        right, true, found = METRICS[metric].entries(labels, predictions)[1].sum(1).tolist()
        return {"precision": right / max(found, 1), "recall": right / max(true, 1)}
