"""The sentences that a tagger gets most wrong. Its stored examples are the tokens of frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from compalign_ray import bio
from compalign_ray.store.study import POSITION, PREDICATE, WORD

UNKNOWN = "(not in train)"
MAX_LISTED = 12
"""The most mistakes that are listed for one sentence."""
Rows = list[dict[str, Any]]


def with_unknown(names: list[str]) -> list[str]:
    """Add a name for the number that any tag or type gets which train lacks."""
    return [*names, UNKNOWN]


def shown_tags(numbers: np.ndarray, names: list[str]) -> pa.Array:
    return pa.array(with_unknown(names)).take(numbers)


def shown_spans(numbers: np.ndarray, names: list[str]) -> pa.Array:
    return pa.array([*names, f"B-{UNKNOWN}", f"I-{UNKNOWN}"]).take(numbers)


def worst_tagged(labels: np.ndarray, predictions: np.ndarray, tokens: Rows, names: list[str], most: int) -> Rows:
    """Return the sentences with the most wrong tags."""
    wrong = labels != predictions
    rows = []
    for frame in _worst_frames(wrong, tokens, most):
        listed = [f"{tokens[n][WORD]}: {names[labels[n]]} → {names[predictions[n]]}" for n in frame[wrong[frame]]]
        rows.append({"label → prediction": _joined(listed), **_sentence(tokens, frame)})
    return rows


def worst_spanned(labels: np.ndarray, predictions: np.ndarray, tokens: Rows, types: list[str], most: int) -> Rows:
    """Return the sentences, or for roles the predicates, with the most spans that were missed or wrongly added."""
    right = bio.right_spans(labels, predictions)

    def wrong_spans(tags: np.ndarray, frame: np.ndarray) -> str:
        return _joined(
            [
                f"{' '.join(tokens[n][WORD] for n in frame[start:stop])}: {types[number]}"
                for start, stop, number in zip(*bio.spans_of(tags[frame]), strict=True)
                if not right[frame[start]]
            ]
        )

    return [
        {"missed": wrong_spans(labels, frame), "added": wrong_spans(predictions, frame), **_sentence(tokens, frame)}
        for frame in _worst_frames(labels % 2 + predictions % 2 - 2 * right, tokens, most)
    ]


def _worst_frames(mistakes: np.ndarray, tokens: Rows, most: int) -> Iterator[np.ndarray]:
    """Yield the rows of each frame that has the most mistakes. There are none if the study's texts are gone."""
    bounds = np.append(np.flatnonzero([token.get(POSITION) == 1 for token in tokens]), len(tokens))
    counts = np.diff(np.append(0, np.cumsum(mistakes))[bounds])
    for number in np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]:
        yield np.arange(bounds[number], bounds[number + 1])


def _sentence(tokens: Rows, frame: np.ndarray) -> dict[str, Any]:
    """Return the columns that a frame's tokens share, with its predicate as a word."""
    shared = {name: value for name, value in tokens[frame[0]].items() if name not in (POSITION, WORD)}
    if PREDICATE in shared:
        shared[PREDICATE] = tokens[frame[shared[PREDICATE] - 1]][WORD]
    return shared


def _joined(mistakes: list[str]) -> str:
    return "; ".join([*mistakes[:MAX_LISTED], "…"] if len(mistakes) > MAX_LISTED else mistakes)
