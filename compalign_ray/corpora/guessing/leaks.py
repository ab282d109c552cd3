"""Find the columns that give the label away, by how well they predict it on rows that were held out."""

import warnings
from collections.abc import Sequence

import numpy as np

from compalign_ray.corpora.features.evidence import explained_share, numbered
from compalign_ray.corpora.features.fitting import FeatureCells

LEAST_ROWS = 40
"""On fewer rows, a column that gives the label away cannot be told from a useful one."""
TELLS_LABEL = 0.6
"""A column gives the label away if it alone removes this share of the label's log loss.

For two even classes, that is an accuracy of 92%.
"""
FOLLOWS_LABEL = 0.8
"""A column was derived from the label, as a team is from a topic, if the label removes this share of its log loss."""
TEXT_ERRORS = 0.1
"""A text gives the label away if its words leave this share of a constant's errors, and a third of the main text's."""
_TEXT_ROWS = 3000


def feature_leak(cells: FeatureCells, outcomes: np.ndarray) -> str | None:
    """Say, as a clause, how a column gives the label away, if it does."""
    if (share := cells.share(outcomes)) >= TELLS_LABEL:
        return f"it alone removes {share:.0%} of the uncertainty about the label"
    if explained_share(outcomes, numbered(cells.categories)) >= FOLLOWS_LABEL:
        return "its value follows from the label"
    is_filled = np.array([bool(category) for category in cells.categories])
    if explained_share(outcomes, numbered(is_filled)) >= FOLLOWS_LABEL:
        return "the label decides whether it is filled"
    if LEAST_ROWS <= is_filled.sum() < len(is_filled):
        filled = FeatureCells(cells.style, cells.numbers[is_filled], list(filter(None, cells.categories)))
        if (share := filled.share(numbered(outcomes[is_filled]))) >= TELLS_LABEL:
            return f"where it is filled, it alone removes {share:.0%} of the uncertainty about the label"
    return None


def text_leak(texts: Sequence[str], main_texts: Sequence[str], outcomes: np.ndarray) -> str | None:
    """Say, as a clause, how a further text gives the label away, as an agent's closing note may."""
    is_filled = np.array([bool(text) for text in texts])
    if explained_share(outcomes, numbered(is_filled)) >= FOLLOWS_LABEL:
        return "the label decides whether it is filled"
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_filled))[:_TEXT_ROWS]
    held, fitted = np.split(rows, [len(rows) // 3])
    held = held[np.isin(outcomes[held], outcomes[fitted])]
    if len(rows) < LEAST_ROWS or not len(held) or len(set(outcomes[fitted])) < 2:
        return None
    errors = _errors(texts, outcomes, fitted, held)
    if errors > TEXT_ERRORS * (len(held) - np.bincount(outcomes[held]).max()):
        return None
    if 3 * (errors + 1) >= _errors(main_texts, outcomes, fitted, held):
        return None
    return f"its words alone give the label of {1 - errors / len(held):.0%} of the held-out rows"


def _errors(texts: Sequence[str], outcomes: np.ndarray, fitted: np.ndarray, held: np.ndarray) -> int:
    """Count the errors that a linear model of words makes on the rows `held`."""
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.svm import LinearSVC

    words = HashingVectorizer(token_pattern=r"\w+", binary=True).transform([texts[row] for row in (*fitted, *held)])
    words = words[:, np.unique(np.append(words.indices, 0))]
    with warnings.catch_warnings(action="ignore"):  # of many classes with few rows, and of a rough fit
        model = LinearSVC(C=10, max_iter=100, random_state=0).fit(words[: len(fitted)], outcomes[fitted])
    return int((model.predict(words[len(fitted) :]) != outcomes[held]).sum())
