"""Propose which further columns a model should read beside the main text: more text, numbers and categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from compalign_ray.corpora.features.evidence import binned, numbered
from compalign_ray.corpora.features.fitting import LEAST_ROWS, FeatureCells
from compalign_ray.corpora.guessing import leaks
from compalign_ray.corpora.guessing.columns import Column, is_date_or_number
from compalign_ray.corpora.guessing.texts import TEXT_NAMES
from compalign_ray.corpora.tables.cells import text_of
from compalign_ray.corpora.tables.labels import is_structure
from compalign_ray.corpora.tables.table import Table

_TEXT_WORDS = TEXT_NAMES | {"abstract", "details", "headline", "question", "subject", "summary", "title"}
_LATER_WORDS = {"answer", "explanation", "rationale", "reply", "resolution", "response", "solution"}
"""These name a text that is mostly written after a row is labelled."""
_PERSONAL_WORDS = {"address", "author", "email", "name", "phone", "url", "user", "username"}
_ID_WORDS = {"guid", "hash", "id", "ids", "idx", "index", "pk", "uid", "unnamed", "uuid"}
_SERIAL_WORDS = {"key", "no", "nr", "number", "phone", "ref", "reference", "row"}
"""These name an id if its values do not repeat."""
_LABELLING_WORDS = {"annotator", "annotators", "annotation", "confidence", "fold", "labeler", "rater", "split"}
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d|\d:\d\d|\d{4}-\d\d|[a-zA-Z]{3}")
_SAMPLED_ROWS = 50_000
_SCORE_BINS = 8
_STRONG = 0.2
"""The user is told of a feature that alone removes this share of the label's log loss."""
_ID = "an id"


class Proposal:
    """The further columns to read beside the `main` text, and why each other one is left out.

    Args:
        rows: The rows of the first training file.
        main: The column of the main text.
        labels: The column of the label, or a column for each label.
        others: The task's other files, which have to have a column too.
        is_score: Whether the label is a number.
    """

    def __init__(
        self, rows: list[list[str]], main: Column, labels: list[Column], others: list[Table], *, is_score: bool
    ) -> None:
        self.rows, self.outcomes = _labelled(rows, labels, is_score=is_score)
        self.main = main
        self.labels = labels
        self.others = others
        self.texts: list[Column] = []
        self.features: list[Column] = []
        self.settled: list[Column] = []
        """The columns that are read, or of which a remark tells."""
        self._unread: dict[str, list[str]] = defaultdict(list)
        self._remarks: list[str] = []

    def consider(self, columns: list[Column], *, texts: bool, features: bool) -> None:
        """Look at those of `columns` that hold `texts`, or `features`, or both."""
        is_checkable = len(self.rows) >= leaks.LEAST_ROWS
        flags = [column for column in columns if column.is_flag and not {"is", "has"} & set(column.name_words)]
        if not (self.labels[0].is_flag and len(flags) + len(self.labels) > 2):
            flags = []
        for column in columns:
            cells = [text_of(row[column.position]) for row in self.rows]
            is_text = _is_text(column)
            if len(set(cells)) < 2 or not (texts and is_checkable if is_text else features):
                continue
            reason = None
            if not all(other.positions(column.name) for other in self.others):
                reason = "not in every file"
            elif column in flags:
                reason = "like one more label"
            elif not is_text:
                reason = self._offer_feature(column, FeatureCells.read(cells))
            elif not self._settles_text(column, cells):
                continue
            self.settled.append(column)
            if reason:
                self._unread[reason].append(repr(column.name))

    def remarks(self) -> list[str]:
        if not self._unread:
            return self._remarks
        unread = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in self._unread.items())
        advice = "To read one, add it to `text` or `features` in the space, or name all with --text and --feature."
        return [*self._remarks, f"Not read: {unread}. {advice}"]

    def _settles_text(self, column: Column, texts: list[str]) -> bool:
        """Take a column, or remark that it gives the label away. A copy of the text and a reply to it are passed by."""
        main_texts = [text_of(row[self.main.position]) for row in self.rows]
        if _restates(texts, main_texts):
            return False
        if leak := leaks.text_leak(texts, main_texts, self.outcomes):
            self._remark_leak(column, leak, "text", "--text")
        elif _LATER_WORDS & set(column.name_words):
            return False
        else:
            self.texts.append(column)
        return True

    def _offer_feature(self, column: Column, cells: FeatureCells) -> str | None:
        """Take a column, or remark that it gives the label away, or else return why it is not read."""
        if reason := _why_no_feature(column, cells):
            return reason
        if len(self.rows) < leaks.LEAST_ROWS:
            return "too few rows to check that it does not give the label away"
        if leak := leaks.feature_leak(cells, self.outcomes):
            self._remark_leak(column, leak, "features", "--feature")
            return None
        self.features.append(column)
        if (share := cells.share(self.outcomes)) >= _STRONG:
            self._remarks.append(
                f"{column.name!r} is a strong feature: it alone removes {share:.0%} of the uncertainty about the "
                "label. If it is not yet known when you predict, take it out of `features`."
            )
        return None

    def _remark_leak(self, column: Column, leak: str, key: str, option: str) -> None:
        self._remarks.append(
            f"{column.name!r} is left out, since it gives the label away: {leak}. If it is known when you predict, "
            f"add it to `{key}` in the space, or name it with {option}."
        )


def _labelled(rows: list[list[str]], labels: list[Column], *, is_score: bool) -> tuple[list[list[str]], np.ndarray]:
    """Return a sample of the rows that have a label, and a number for each one's class, set of labels or range."""
    rows = [row for row in rows if any(row[label.position] for label in labels)]
    if len(rows) > _SAMPLED_ROWS:
        rows = [rows[n] for n in np.sort(np.random.default_rng(0).permutation(len(rows))[:_SAMPLED_ROWS])]
    if is_score and (scores := FeatureCells.read([row[labels[0].position] for row in rows])).style:
        return rows, numbered(binned(scores.numbers, _SCORE_BINS))
    return rows, numbered([tuple(row[label.position].casefold() for label in labels) for row in rows])


def _is_text(column: Column) -> bool:
    words = set(column.name_words)
    if not column.size or words & _ID_WORDS or (words & _PERSONAL_WORDS and not words & _TEXT_WORDS):
        return False
    is_varied = len(column.counts) > len(column.cells) / 4
    return column.words >= 1.5 if words & _TEXT_WORDS else is_varied and column.words >= 3


def _restates(texts: Sequence[str], main_texts: Sequence[str]) -> bool:
    pairs = [(a, b) for a, b in zip(texts, main_texts, strict=True) if a][:200]
    sides = [[set(re.findall(r"\w+", text.lower())) for text in pair] for pair in pairs]
    return fmean(len(a & b) / max(len(a | b), 1) for a, b in sides) >= 0.7


def _why_no_feature(column: Column, cells: FeatureCells) -> str | None:
    words = set(column.name_words)
    if words & _ID_WORDS or (cells.style and _is_serial(cells, words)):
        return _ID
    if words & _LABELLING_WORDS or column.name == "lead_time" or column.name.startswith("_"):
        return "about the labelling"
    if cells.style:
        return "a date" if words & {"date", "timestamp"} or column.name_words[-1:] == ["at"] else None
    if all(is_date_or_number(cell) and _DATE.search(cell) for cell in column.sample[:100]):
        return "a date"
    if any(map(is_structure, column.sample)):
        return "a structure"
    counts = Counter(filter(None, cells.categories))
    repeated = sum(count for count in counts.values() if count >= LEAST_ROWS)
    return None if repeated > counts.total() / 2 else f"{_ID}, or its values hardly repeat"


def _is_serial(cells: FeatureCells, name_words: set[str]) -> bool:
    """Tell whether whole numbers that do not repeat are named as an id, or are long, sorted or close together."""
    numbers = cells.present
    if not cells.are_whole or len(np.unique(numbers)) < 0.9 * len(numbers):
        return False
    steps = np.diff(numbers)
    is_sorted = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.9
    are_long = numbers.min() >= 1e6 and numbers.max() < 10 * numbers.min()
    return bool(name_words & _SERIAL_WORDS or is_sorted or are_long or np.ptp(numbers) < 3 * len(numbers))
