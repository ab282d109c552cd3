"""How a kind of task calibrates and averages its models' probabilities, for ensembles and exports."""

import numpy as np

_LEAST = 1e-12


class Mixing:
    """Each example has one class. Probabilities have the shape (examples, classes)."""

    def scaled(self, probabilities: np.ndarray, temperature: float) -> np.ndarray:
        """Divide the logits by `temperature` (Guo et al. 2017). The order of an example's classes stays as it is."""
        logits = np.log(probabilities.clip(min=np.finfo(np.float32).tiny)) / temperature
        powers = np.exp(logits - logits.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def evidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return what the loss needs of each example. A mixture's evidence is the same mixture of its members'."""
        return probabilities[np.arange(len(labels)), labels]

    def loss(self, evidence: np.ndarray) -> float:
        return float(-np.log(evidence.clip(min=_LEAST)).mean())

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each example's prediction."""
        return probabilities.argmax(1)


class StepMixing(Mixing):
    """Each example has a score from 1 to K, and a probability for each whole step."""

    def evidence(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self.decide(probabilities) - labels

    def loss(self, evidence: np.ndarray) -> float:
        return float(np.square(evidence).mean())

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities @ np.arange(1, probabilities.shape[1] + 1)
