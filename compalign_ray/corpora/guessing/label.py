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


def flag_columns(columns: list[Column], likeliest: Column | None) -> list[Column]:
    """Return the columns that each stand for one label, unless the `likeliest` single column is a better guess."""
    flags = [column for column in columns if column.is_flag and not _BOOKKEEPING & set(column.name_words)]
    named = [column for column in flags if has_label_name(column)]
    if len(named) > 1:  # as in label_spam and label_ham
        flags = named
    if likeliest and has_label_name(likeliest) and (len(named) < 2 or likeliest.name.lower() in _CLASS_NAMES):
        return []
    if likeliest is None or likeliest in flags:
        return flags if len(flags) > 1 else []
    # Beside a column of classes, two flags, or those such as is_open, are likelier to be facts about a row.
    return flags if sum(not {"is", "has"} & set(column.name_words) for column in flags) > 2 else []


def has_label_name(column: Column) -> bool:
    return bool(LABEL_NAMES & set(column.name_words))


def target_of(column: Column) -> str:
    if column.vector_width:
        return "label" if all(len(labels) == 1 for labels in column.label_sets) else "multi-label"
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
        return has_label_name(column)
    numbers = column.numbers or []
    if len(numbers) <= 2 or _BOOKKEEPING & set(column.name_words):
        return False
    return has_label_name(column) or not all(number.is_integer() for number in numbers)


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
