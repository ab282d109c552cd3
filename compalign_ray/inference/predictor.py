"""From a model's probabilities to its answers, in one way on torch and on ONNX Runtime."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from compalign_ray.corpora.features.coding import FeatureCoder
from compalign_ray.corpora.row_layout import RowLayout
from compalign_ray.corpora.tables.cells import text_of
from compalign_ray.inference.lexicon import word_spans
from compalign_ray.inference.predictions import Predictions, check_choices
from compalign_ray.inference.turns import in_turn
from compalign_ray.tasks.mixing import Mixing


class RowAnswers(Protocol):
    """A model's answers to some rows."""

    @staticmethod
    def joined(parts: Sequence[Any]) -> Any: ...

    def part(self, rows: slice) -> Any: ...

    def with_choices(self, top: int | None, abstain: float | None) -> Any: ...


Answers = TypeVar("Answers", bound=RowAnswers)


class RowPredictor(ABC, Generic[Answers]):
    """A model, or an ensemble, that answers rows of cells. `serve` needs no more of one."""

    description: dict[str, Any]
    """The content of `model.json`."""
    labels: list[str]
    columns: list[str]
    """The study's own names for all that it reads: the parts of its text, a pair's second text, and the features."""
    mixing: Mixing

    @cached_property
    def layout(self) -> RowLayout:
        return RowLayout.of(self.description)

    @abstractmethod
    def answer(self, columns: list[list[str]]) -> Answers:
        """Answer each row, given a list of cells for each of the model's columns."""

    @abstractmethod
    def check_choices(self, top: object, abstain: object, *, explain: bool = False) -> None:
        """Refuse a `top`, an `abstain` or an `explain` that has no meaning for this model."""

    def text_in(self, cell: str) -> str:
        """Return the text that a cell stands for."""
        return cell

    def _mixed(self, members: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return an ensemble's vote: the weighted mean of its members' calibrated probabilities, and its answers."""
        pairs = zip(members, self.description["temperatures"], strict=True)
        calibrated = [self.mixing.scaled(probabilities, temperature) for probabilities, temperature in pairs]
        probabilities = np.tensordot(self.description["weights"], calibrated, 1)
        return probabilities, self.mixing.decide(probabilities)


class Predictor(RowPredictor[Predictions]):
    """A classifier, or an ensemble, that says what it makes of whole rows. This class deals with all others."""

    predicts_labels: bool
    """Whether an answer is one label or several, and not a number."""

    @property
    def text_columns(self) -> list[str]:
        """Those of `columns` that hold text. They are the first."""
        return self.layout.text_columns

    @cached_property
    def coder(self) -> FeatureCoder:
        """The code of the features. Each member of an ensemble has its own, and this is the first's."""
        return FeatureCoder.load(self.description["features"])

    @in_turn
    def answer(self, columns: list[list[str]], *, top: int | None = None, abstain: float | None = None) -> Predictions:
        self.check_choices(top, abstain)
        count = len(columns[0])
        rows = self.layout.answerable(columns)
        labels: list[str | None] = [None] * count
        unknown = np.zeros(count, bool)
        if not rows:
            probabilities = np.full((count, len(self.labels)), np.nan, np.float32)
            return Predictions(labels, probabilities, self.labels, top, unknown=unknown)
        columns = [[column[row] for row in rows] for column in columns]
        known, answers = self.vote(columns)
        unknown[rows] = self._unknown(columns)
        if "temperature" in self.description:
            known = self.mixing.scaled(known, self.description["temperature"])
        probabilities = np.full((count, len(self.labels)), np.nan, known.dtype)
        probabilities[rows] = known[:, : len(self.labels)]  # a model of a number has no labels
        probabilities[unknown] = 1 / max(len(self.labels), 1)
        for row, answer in zip(rows, answers, strict=True):
            if not unknown[row]:
                labels[row] = self.mixing.show(answer, self.labels)
        return Predictions(labels, probabilities, self.labels, unknown=unknown).with_choices(top, abstain)

    def check_choices(self, top: object, abstain: object, *, explain: bool = False) -> None:
        check_choices(top, abstain, has_labels=self.predicts_labels, explain=explain)

    def text_in(self, cell: str) -> str:
        return text_of(cell)

    def removable_words(self, text: str) -> list[tuple[int, int]]:
        """Return where each word starts and ends that an explanation may leave out of a text."""
        return word_spans(text)

    @abstractmethod
    def vote(self, columns: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        """Return the unscaled probabilities and the answer for each row, all of which are `answerable`."""

    @abstractmethod
    def _clean(self, text: str) -> str:
        """Do to a text what reading the corpus did to the study's."""

    @abstractmethod
    def _knows(self, texts: list[str]) -> np.ndarray:
        """Say for each clean text whether it has a word that the model knows."""

    def _unknown(self, columns: list[list[str]]) -> np.ndarray:
        """Say for each row whether it has neither a word that the model knows nor a feature that tells by itself."""
        texts = len(self.text_columns)
        rows = list(zip(*columns, strict=True))
        telling = [code.is_telling for code in self.coder.columns]
        unknown = np.array([not any(map(str.strip, compress(row[texts:], telling))) for row in rows])
        if bare := [" ".join(map(self._clean, row[:texts])) for row in compress(rows, unknown)]:
            unknown[unknown] = ~self._knows(bare)
        return unknown
