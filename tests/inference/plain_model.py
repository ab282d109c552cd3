"""A model whose answers can be worked out by hand."""

import re

import numpy as np

from compalign_ray.errors import InputError
from compalign_ray.inference.predictor import Predictor
from compalign_ray.tasks.mixing import Mixing


class WordSums(Predictor):
    """The log-odds of `yes` are the sum of the words' weights. It refuses `REFUSE`, and breaks on `BREAK`."""

    labels = ("no", "yes")
    columns = ("text",)
    mixing = Mixing()
    predicts_labels = True

    def __init__(self, **weights):
        self.description = {"columns": ["text"], "features": [], "shape": {"paired": False}}
        self.weights = weights
        self.batches = []

    def vote(self, columns):
        (texts,) = columns
        self.batches.append(texts)
        if "REFUSE" in texts:
            raise InputError("It cannot be read.")
        if "BREAK" in texts:
            raise ZeroDivisionError("BREAK")
        sums = [sum(self.weights.get(word, 0) for word in re.findall(r"\w+", text.lower())) for text in texts]
        probabilities = self.mixing.probabilities(np.array([[0.0, total] for total in sums]))
        return probabilities, self.mixing.decide(probabilities)

    def _clean(self, text):
        return text

    def _knows(self, texts):
        return np.ones(len(texts), bool)
