"""Name the words that weighed most for a prediction, by leaving words out and asking the model again.

A word's weight is how far the log-odds of the predicted label fall when every occurrence of the word is left out.
This asks nothing of a model but its answers, so it suits every kind, on torch and on ONNX Runtime.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from compalign_ray.inference.predictions import Explanation, Predictions
from compalign_ray.inference.predictor import Predictor
from compalign_ray.inference.refusals import answer_or_refuse

SHOWN_WORDS = 5
GROUPS = 32
"""The most copies of a row in one round. A row with more distinct words than this has them left out in groups."""
KEPT_GROUPS = 8
"""The words of this many of the heaviest groups go on to the next round, which so has a quarter of the words."""
LEAST_WEIGHT = 1e-5
"""Rounding alone can move the log-odds by about this much."""
_BATCH_CHARACTERS = 20_000
"""Copies are predicted in batches of about this size, between which other threads get their turns."""
_LEAST_PROBABILITY = 1e-15

_Word = list[tuple[int, int, int]]
"""The column, the start and the end of each occurrence of one word in a row."""


@dataclass
class _Search:
    """The search for one row's heaviest words."""

    row: int
    cells: list[str]
    words: list[_Word]
    """The words that are still in the running."""

    def groups(self) -> list[list[_Word]]:
        """Divide the words into runs of neighbours, which are single words once few enough are left."""
        count = min(len(self.words), GROUPS)
        return [self.words[len(self.words) * n // count : len(self.words) * (n + 1) // count] for n in range(count)]

    def without(self, group: list[_Word]) -> list[str]:
        """Return the row's cells with some words left out. Each takes one space with it, if it stands beside one."""
        cells = list(self.cells)
        for column, start, end in sorted((span for word in group for span in word), reverse=True):
            before, after = cells[column][:start], cells[column][end:]
            cells[column] = before.removesuffix(" ") + after if before else after.removeprefix(" ")
        return cells

    def spelling(self, word: _Word) -> str:
        column, start, end = word[0]
        return self.cells[column][start:end]


def explained(model: Predictor, columns: list[list[str]], result: Predictions) -> Predictions:
    """Return `result`, the model's answers for `columns`, with the explanation of each row that has a label."""
    explanations: list[Explanation] = [[] for _ in result.labels]
    text_count = len(model.text_columns)
    rows = ((row, [column[row] for column in columns]) for row, label in enumerate(result.labels) if label)
    searches = [_Search(row, cells, words) for row, cells in rows if (words := _words_of(model, cells[:text_count]))]
    while searches:
        copies = (search.without(group) for search in searches for group in search.groups())
        answers = _probabilities(model, copies)
        unfinished = []
        for search in searches:
            groups = search.groups()
            weights = _weights(model, result.probabilities[search.row], np.array([next(answers) for _ in groups]))
            order = np.argsort(-weights, kind="stable")
            if len(search.words) > GROUPS:
                words = [word for number in sorted(order[:KEPT_GROUPS]) for word in groups[number]]
                unfinished.append(replace(search, words=words))
                continue
            heaviest = [number for number in order[:SHOWN_WORDS] if weights[number] >= LEAST_WEIGHT]
            explanations[search.row] = [(search.spelling(search.words[n]), float(weights[n])) for n in heaviest]
        searches = unfinished
    return replace(result, explanations=explanations)


def _words_of(model: Predictor, texts: list[str]) -> list[_Word]:
    """Return the distinct words of a row's texts, whatever their case, in the order in which they first occur."""
    words: dict[str, _Word] = defaultdict(list)
    for column, text in enumerate(texts):
        for start, end in model.removable_words(text):
            words[text[start:end].casefold()].append((column, start, end))
    return list(words.values())


def _probabilities(model: Predictor, rows: Iterable[list[str]]) -> Iterator[np.ndarray]:
    """Yield each row's probabilities. They are equal for a row with nothing left, and NaN for one that is refused."""
    for batch in _batches(rows):
        result, refusals = answer_or_refuse(model, [list(column) for column in zip(*batch, strict=True)])
        probabilities = np.nan_to_num(result.probabilities, nan=1 / len(model.labels))
        probabilities[list(refusals)] = np.nan
        yield from probabilities


def _batches(rows: Iterable[list[str]]) -> Iterator[list[list[str]]]:
    batch: list[list[str]] = []
    characters = 0
    for row in rows:
        batch.append(row)
        characters += sum(map(len, row))
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _weights(model: Predictor, whole: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Return how far each copy's log-odds lie under the whole row's, summed over the labels that the row was given."""
    predicted = np.zeros(len(whole), bool)
    predicted[model.mixing.decide(whole[None])[0]] = True  # by a number, or by a mask if there are several
    return np.nan_to_num((_log_odds(whole) - _log_odds(copies))[:, predicted].sum(1))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.astype(float).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(clipped) - np.log1p(-clipped)
