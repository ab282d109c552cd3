"""Guess which column names each row, and which says when it arose."""

from compalign_ray.corpora.guessing.columns import Column, is_date_or_number
from compalign_ray.corpora.tables.dates import DateFault, read_dates

_ID_WORDS = {"id", "idx", "uid", "uuid", "guid"}
_RECORDS = {"case", "incident", "issue", "record", "row", "ticket"}
_NUMBERS = {"key", "no", "nr", "num", "number", "ref", "reference"}
_START_WORDS = {"created", "creation", "opened", "posted", "published", "received", "sent", "submitted"}
_DATE_WORDS = _START_WORDS | {"date", "datetime", "time", "timestamp"}
_OTHER_DATES = {"birth", "closed", "due", "modified", "resolution", "resolved", "response", "solved", "updated"}
_FEWEST_DATES = 10


def id_column(columns: list[Column]) -> Column | None:
    """Return the column that is named as an id and tells the rows apart, but for a few that were exported twice."""
    found = [column for column in columns if _has_id_name(column) and len(column.counts) >= 0.9 * column.rows]
    return max(found, key=lambda column: (len(column.counts), -column.position), default=None)


def date_column(columns: list[Column]) -> Column | None:
    """Return a column by which the rows could be split, at best one that is named for when they were made."""
    found = [column for column in columns if _has_date_name(column) and column.filled > 0.9 and _holds_dates(column)]
    return min(found, key=lambda column: not _START_WORDS & set(column.name_words), default=None)


def _has_id_name(column: Column) -> bool:
    words = set(column.name_words)
    is_numbered = bool(words & _NUMBERS) or "#" in column.name
    return bool(words & _ID_WORDS) or (is_numbered and bool(words & _RECORDS)) or column.name in ("file", "filename")


def _has_date_name(column: Column) -> bool:
    words = set(column.name_words)
    return bool(words & _DATE_WORDS) and not words & _OTHER_DATES


def _holds_dates(column: Column) -> bool:
    if len(column.counts) < _FEWEST_DATES or not all(map(is_date_or_number, column.sample[:100])):
        return False
    try:
        read_dates(column.sample, "day-first")  # any order will do, since a doubt is no reason to pass it over
    except DateFault:
        return False
    return True
