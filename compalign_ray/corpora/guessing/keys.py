"""Guess the keys that the user has not given, and say how to settle each doubt."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compalign_ray.corpora import languages
from compalign_ray.corpora.guessing.columns import Column, columns_of, word_count
from compalign_ray.corpora.guessing.header import SENTENCE_WORDS, lacks_header
from compalign_ray.corpora.guessing.label import is_verdict, label_candidates, target_of
from compalign_ray.corpora.guessing.texts import looks_like_pair, named_pair, text_candidates
from compalign_ray.corpora.tables.files import open_table
from compalign_ray.corpora.tables.labels import HIDDEN
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import is_empty
from compalign_ray.errors import InputError

_MOST_LISTED = 8


def guess_keys(path: Path, options: TableOptions, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the task's keys, which include those `given`, and the remarks for the user."""
    keys = dict(given)
    remarks = []
    named = any(not str(given[key]).isdecimal() for key in ("text", "text2", "label") if key in given)
    if "header_row" not in given and not named and lacks_header(path, options):
        keys["header_row"] = "none"
        options = options.model_copy(update={"header_row": "none"})
        remarks.append("The table has no header, so its columns go by number. If it has one, pass --header-row 1.")
    _Guesser(path, options, keys, remarks).guess()
    return {key: keys[key] for key in ("text", "text2", "label") if key in keys} | keys, remarks


def _names(columns: list[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns[:_MOST_LISTED])


class _Guesser:
    """It adds to `keys` and to `remarks`."""

    def __init__(self, path: Path, options: TableOptions, keys: dict[str, Any], remarks: list[str]) -> None:
        self.keys = keys
        self.remarks = remarks
        self.table = open_table(path, options)
        stripped = ([cell.strip() for cell in row] for _, row in self.table.rows())
        self.rows = [row for row in stripped if not is_empty(row) and row != self.table.header]
        if not self.rows:
            raise InputError(f"{path} has a header and no rows. Give a table with a text and a label in each row.")
        self.columns = columns_of(self.table.header, self.rows)

    def guess(self) -> None:
        text, text2, label = (self._given(key) for key in ("text", "text2", "label"))
        if self.table.keys and self.table.keys.invented:
            text = text or self._column("text", "--text")
            label = label or self._column("label", "--label")
        texts = self._texts(text, text2, [column for column in self.columns if column is not label])
        label = self._label(label, [column for column in self.columns if column not in texts])
        self.keys |= {key: column.name for key, column in zip(("text", "text2"), texts, strict=False)}
        self.keys["label"] = label.name
        if word_count(texts[0].name) >= SENTENCE_WORDS:
            self.remarks.append("If the first row is an example and not a header, pass --header-row none.")
        if len(texts) == 1:
            self._unread_texts(texts[0], label)
        self._target(label)
        self._verdicts(label)
        self._language(texts)

    def _given(self, key: str) -> Column | None:
        return self._column(self.keys[key], f"--{key}") if key in self.keys else None

    def _column(self, name: str, option: str) -> Column:
        position = self.table.column(name, option)
        column = next((column for column in self.columns if column.position == position), None)
        if column is None:
            raise InputError(f"{self.table.place}: the column {name!r} is empty. Name another with {option}.")
        return column

    def _lacks(self, what: str) -> InputError:
        names = ", ".join(repr(name[:40]) for name in self.table.header if name)
        return InputError(
            f"{self.table.place}: no column looks like the {what}; there are {names}. Name one with --{what}. If a "
            "title stands above the header, give --header-row; if there is no header, --header-row none."
        )

    def _texts(self, text: Column | None, text2: Column | None, free: list[Column]) -> list[Column]:
        """Return the column of the text, or the two of a pair. Naming only the first asks for a single text."""
        candidates = text_candidates([column for column in free if column is not text2])
        pair = named_pair(free)
        if text2 and not text and pair and text2 is pair[1]:
            text = pair[0]
        if not (text or candidates):
            raise self._lacks("text")
        if text or text2:
            texts = [column for column in (text or candidates[0], text2) if column]
        elif pair or (len(candidates) > 1 and looks_like_pair(candidates[0], candidates[1], self.rows)):
            texts = list(pair or sorted(candidates[:2], key=lambda column: column.position))
            self.remarks.append("The two texts are read as a pair. To read only one, name it with --text.")
        else:
            texts = candidates[:1]
        return texts

    def _unread_texts(self, text: Column, label: Column) -> None:
        free = [column for column in self.columns if column is not label]
        candidates = dict.fromkeys([*(named_pair(free) or ()), *text_candidates(free)])
        if others := [column for column in candidates if column is not text and column.words >= 1.5]:
            self.remarks.append(
                f"There is also text in {_names(others)}, which is not read. --text takes it instead, and --text2 "
                "takes it as the second of a pair."
            )

    def _label(self, given: Column | None, free: list[Column]) -> Column:
        for column in [given] if given else free:
            if column.counts.keys() == {HIDDEN} and (given or column.name.lower() in ("label", "labels")):
                return column  # reading the table explains it
        if given:
            if len(given.counts) < 2:
                raise InputError(
                    f"{self.table.place}: the column {given.name!r} has fewer than two values. "
                    "Name another with --label."
                )
            return given
        candidates = label_candidates(free, self.keys.get("target"))
        if not candidates:
            raise self._lacks("label")
        if others := candidates[1:]:
            self.remarks.append(
                f"The label could also be {_names(others)}. To take one, name it as in --label "
                f"{shlex.quote(others[0].name)}."
            )
        return candidates[0]

    def _target(self, label: Column) -> None:
        named = self.table.keys and label.name in self.table.keys.classes
        if "target" not in self.keys:
            target = "multi-label" if "label_separator" in self.keys else target_of(label)
            if target == "multi-label":
                self.keys["target"] = target
                if label.separator:
                    self.remarks.append(
                        f"{label.separator!r} seems to separate labels. If each cell is one class, pass --target label."
                    )
            elif target == "score" and not named:
                self.keys["target"] = target
                self.remarks.append("The label is read as a number. If its values are classes, pass --target label.")
            elif len(label.numbers or ()) > 2 and not named:
                self.remarks.append("The labels are read as classes. If they are amounts, pass --target score.")
        if self.keys.get("target") == "multi-label" and "label_separator" not in self.keys and not label.has_lists:
            present = (mark for mark in "|;," if any(mark in cell for cell in label.counts))
            if separator := label.separator or next(present, None):
                self.keys["label_separator"] = separator

    def _verdicts(self, label: Column) -> None:
        """Leave out the rows that an annotator ignored, and those whose label was rejected."""
        for column in filter(is_verdict, self.columns):
            kept = {"accept", "reject"} if column is label else {"accept"}
            if unwanted := sorted(column.counts.keys() - kept):
                self.keys["leave_out"] = {column.name: unwanted}

    def _language(self, texts: list[Column]) -> None:
        if "language" in self.keys:
            return
        found = languages.detect([text for column in texts for text in column.sample])
        if found.code != languages.ENGLISH:
            self.keys["language"] = found.code
            self.remarks.append(
                f"The text looks like {found.name}, so the language is {found.code}. If that is wrong, pass --language."
            )
