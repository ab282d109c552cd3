"""Guess which column holds the label, and whether that is one class, several, or a number."""

from compalign_ray.corpora.guessing.columns import Column
from compalign_ray.corpora.tables.annotations import VERDICT_COLUMN, VERDICTS

_CLASS_NAMES = {"label", "labels", "class", "category", "target", "sentiment", "intent", "topic"}
_SCORE_NAMES = {"score", "rating", "similarity", "relatedness", "intensity", "stars", "grade", "price"}
LABEL_NAMES = (
    _CLASS_NAMES
    | _SCORE_NAMES
    | {"accept", "categories", "cats", "duplicate", "emotion", "intents", "polarity", "quality", "tag", "tags", "y"}
)
_BOOKKEEPING = {
    *("annotator", "confidence", "count", "created", "date", "fold", "id", "idx", "index", "set", "source", "split"),
    *("time", "timestamp", "timezone", "unnamed", "updated", "user", "worker", "year"),
}
"""A column with one of these words in its name is seldom the label."""
_MOST_STEPS = 20
"""A score with more whole values than this is no set of classes."""


def is_verdict(column: Column) -> bool:
    return column.name == VERDICT_COLUMN and column.counts.keys() <= VERDICTS


def label_candidates(columns: list[Column], target: str | None) -> list[Column]:
    """Return the columns that could be the label under `target`, or under any, the likeliest first."""
    if target == "score":
        found = [column for column in columns if len(column.numbers or ()) > 1 or column.has_faulty_numbers]
    else:
        found = [column for column in columns if column.has_few_classes or (not target and _is_measure(column))]
    return sorted(found, key=lambda column: _likelihood(column, target), reverse=True)


def target_of(column: Column) -> str:
    if any(len(labels) > 1 for labels in column.label_sets):
        return "multi-label"
    if column.has_faulty_numbers:  # reading it as a score names the line that is at fault
        return "score"
    numbers = column.numbers or []
    if len(numbers) <= 2 or {"class", "category"} & set(column.name_words):
        return "label"
    many = len(numbers) > _MOST_STEPS and (_SCORE_NAMES & set(column.name_words) or not column.has_few_classes)
    return "score" if many or not all(number.is_integer() for number in numbers) else "label"


def _is_measure(column: Column) -> bool:
    """Tell whether a column has numbers that are not the rows' ids."""
    if column.has_faulty_numbers:
        return bool(LABEL_NAMES & set(column.name_words))
    numbers = column.numbers or []
    if len(numbers) <= 2 or _BOOKKEEPING & set(column.name_words):
        return False
    return bool(LABEL_NAMES & set(column.name_words)) or not all(number.is_integer() for number in numbers)


def _likelihood(column: Column, target: str | None) -> tuple[bool | int, ...]:
    """Rank by the name, then by what the cells hold. Of equals, the last column wins."""
    words = set(column.name_words)
    return (
        not is_verdict(column),
        not words & _BOOKKEEPING,
        target != "multi-label" or target_of(column) == target,
        column.name.lower() in ("label", "labels"),
        column.name.lower() in _CLASS_NAMES,
        bool(words & (LABEL_NAMES - _SCORE_NAMES)),
        bool(words & _SCORE_NAMES),
        column.filled > 0.9,
        column.has_few_classes,
        column.position,
    )
