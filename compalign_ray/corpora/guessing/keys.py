"""Guess the keys that the user has not given, and say how to settle each doubt."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from compalign_ray.corpora import languages
from compalign_ray.corpora.guessing.columns import Column, columns_of, word_count
from compalign_ray.corpora.guessing.further import Proposal
from compalign_ray.corpora.guessing.header import SENTENCE_WORDS, lacks_header, table_below_title
from compalign_ray.corpora.guessing.label import flag_columns, has_label_name, is_verdict, label_candidates, target_of
from compalign_ray.corpora.guessing.origins import date_column, id_column
from compalign_ray.corpora.guessing.texts import is_text_name, looks_like_pair, named_pair, text_candidates
from compalign_ray.corpora.guessing.totals import total_position
from compalign_ray.corpora.tables.indicators import is_on
from compalign_ray.corpora.tables.labels import HIDDEN
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Table, is_empty
from compalign_ray.corpora.tables.titles import open_with_columns
from compalign_ray.errors import InputError, first_few


def guess_keys(
    path: Path, options: TableOptions, given: Mapping[str, Any], others: Sequence[Path] = ()
) -> tuple[dict[str, Any], list[str]]:
    """Return the task's keys, which include those `given`, and the remarks for the user.

    The task's `others` files only limit the further columns that are proposed, to those that they all have.
    """
    keys = dict(given)
    remarks = []
    labels = _listed(given.get("label", []))
    named = (*_listed(given.get("text", [])), given.get("text2"), *labels)
    names = [name for name in named if name and not name.isdecimal()]
    table = None if "header_row" in given else table_below_title(path, options)
    if table:
        remarks.append("A title above the header is skipped. If that line is the header, pass --header-row 1.")
    elif "header_row" not in given and not names and lacks_header(path, options):
        keys["header_row"] = "none"
        options = options.model_copy(update={"header_row": "none"})
        remarks.append("The table has no header, so its columns go by number. If it has one, pass --header-row 1.")
    guesser = _Guesser(table or open_with_columns(path, options, names), keys, remarks)
    guesser.guess(lambda read: [open_with_columns(other, options, read) for other in others])
    ordered = {key: keys[key] for key in ("text", "text2", "features", "label") if key in keys} | keys
    return {key: value for key, value in ordered.items() if value != []}, remarks


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _names(columns: list[Column]) -> str:
    return first_few([repr(column.name) for column in columns])


class _Guesser:
    """It adds to `keys` and to `remarks`."""

    def __init__(self, table: Table, keys: dict[str, Any], remarks: list[str]) -> None:
        self.keys = keys
        self.remarks = remarks
        self.table = table
        stripped = ([cell.strip() for cell in row] for _, row in self.table.rows())
        self.rows = [row for row in stripped if not is_empty(row) and row != self.table.header]
        if not self.rows:
            raise InputError(
                f"{table.place} has a header and no rows. Give a table with a text and a label in each row."
            )
        if (position := total_position(self.rows)) is not None and table.header[position]:
            self._leave_out(table.header[position], [self.rows.pop()[position]])
        self.columns = columns_of(self.table.header, self.rows)

    def guess(self, open_others: Callable[[list[str]], list[Table]]) -> None:
        """`open_others` opens the task's other files, given some columns that they have to have."""
        parts, features = self._all_given("text", "--text"), self._all_given("features", "--feature")
        text, text2 = next(iter(parts), None), self._given("text2")
        labels = self._all_given("label", "--label")
        if self.table.keys and self.table.keys.invented:
            text = text or self._column("text", "--text")
            labels = labels or [self._column("label", "--label")]
        origins = [self._given(key) for key in ("id", "date")]
        free = [column for column in self.columns if column not in (*origins, *parts[1:], *features)]
        texts = self._texts(text, text2, [column for column in free if column not in labels])
        if len(labels) < 2:
            labels = self._labels(next(iter(labels), None), [column for column in free if column not in texts])
        self.keys |= {key: column.name for key, column in zip(("text", "text2"), texts, strict=False)}
        self.keys["label"] = labels[0].name if len(labels) == 1 else [column.name for column in labels]
        self._origins([column for column in free if column not in (*texts, *labels)])
        if word_count(texts[0].name) >= SENTENCE_WORDS:
            self.remarks.append("If the first row is an example and not a header, pass --header-row none.")
        if len(labels) == 1:
            self._target(labels[0])
        else:
            self._target_of_flags(labels)
        self._verdicts(labels)
        others = open_others([column.name for column in (texts[0], *labels)])
        self._further([column for column in free if column not in (*texts, *labels)], texts, labels, parts, others)
        self._language([*texts, *parts[1:]])

    def _all_given(self, key: str, option: str) -> list[Column]:
        return [self._column(name, option) for name in _listed(self.keys.get(key, []))]

    def _further(
        self, free: list[Column], texts: list[Column], labels: list[Column], parts: list[Column], others: list[Table]
    ) -> None:
        """Propose more text unless the user named the text's `parts`, and features unless the user named those."""
        leave_out = self.keys.get("leave_out", {})
        taken = [*(self.keys.get(key) for key in ("id", "date", "group")), *leave_out]
        places = {place for name in filter(None, taken) for place in self.table.positions(name)}
        free = [column for column in free if column.position not in places and not is_verdict(column)]
        usable = [column for column in free if len(self.table.positions(column.name)) == 1]
        proposal = Proposal(self.rows, texts[0], labels, others, is_score=self.keys.get("target") == "score")
        proposal.consider(usable, texts=not parts and len(texts) == 1, features="features" not in self.keys)
        # A title goes before a body, so that an encoder that cuts a long text still reads it.
        parts = parts or sorted([texts[0], *proposal.texts], key=lambda column: column.words)
        if len(parts) > 1:
            self.keys["text"] = [column.name for column in parts]
        self.keys.setdefault("features", [column.name for column in proposal.features])
        self.remarks += proposal.remarks()
        if len(texts) == 1:
            self._unread_texts([column for column in free if column not in proposal.settled], [*texts, *free])

    def _given(self, key: str) -> Column | None:
        return self._column(self.keys[key], f"--{key}") if key in self.keys else None

    def _column(self, name: str, option: str) -> Column:
        position = self.table.column(name, option)
        column = next((column for column in self.columns if column.position == position), None)
        if column is None:
            raise InputError(f"{self.table.place}: the column {name!r} is empty. Name another with {option}.")
        return column

    def _check_filled(self, names: list[str], option: str) -> None:
        """Refuse to guess another column where all that have a fitting name are empty."""
        if names and not any(column.name in names for column in self.columns):
            self._column(names[0], option)

    def _lacks(self, what: str) -> InputError:
        filled = {column.name for column in self.columns}
        names = ", ".join(
            repr(name[:40]) + ("" if name in filled else " (empty)") for name in self.table.header if name
        )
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
        if not text and not (
            candidates and (is_text_name(candidates[0].name) or candidates[0].words >= SENTENCE_WORDS)
        ):
            # A column that is named as a text is one, however little it holds.
            named = [name for name in self.table.header if is_text_name(name)]
            is_prose = bool(candidates) and candidates[0].words >= 1.5
            if named and not (is_prose and any(column.name in named for column in self.columns)):
                usable = [column for column in free if column.name in named and column is not text2]
                candidates = usable or candidates
                self._check_filled(named, "--text")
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

    def _origins(self, free: list[Column]) -> None:
        """Take an id, but only offer a date: a split by date moves the old test rows whenever rows are added."""
        if "id" not in self.keys and (column := id_column(free)):
            self.keys["id"] = column.name
        if "date" not in self.keys and (column := date_column(free)):
            self.remarks.append(
                f"{column.name!r} holds dates. To test on the latest rows, as if they were yet to come, set task.date "
                f"to it, or pass --date {shlex.quote(column.name)}."
            )

    def _unread_texts(self, unread: list[Column], among: list[Column]) -> None:
        candidates = dict.fromkeys([*(named_pair(among) or ()), *text_candidates(among)])
        if others := [column for column in candidates if column in unread and column.words >= 1.5]:
            self.remarks.append(
                f"There is also text in {_names(others)}, which is not read. Give --text once for each column to "
                "read, or --text2 for the second of a pair."
            )

    def _labels(self, given: Column | None, free: list[Column]) -> list[Column]:
        """Return the column of the label, or a column for each label."""
        for column in [given] if given else free:
            if column.counts.keys() == {HIDDEN} and (given or column.name.lower() in ("label", "labels")):
                return [column]  # reading the table explains it
        if given:
            if len(given.counts) < 2:
                raise InputError(
                    f"{self.table.place}: the column {given.name!r} has fewer than two values. "
                    "Name another with --label."
                )
            return [given]
        candidates = label_candidates(free, self.keys.get("target"))
        likeliest = next(iter(candidates), None)
        if self.keys.get("target") != "score" and (flags := flag_columns(free, likeliest)):
            self.remarks.append("Each of these columns is read as one label. To choose, repeat --label for each.")
            if others := [column for column in candidates if column not in flags]:
                self.remarks.append(f"The label could also be {_names(others)}.")
            return flags
        if not (likeliest and has_label_name(likeliest)):
            self._check_filled([name for name in self.table.header if name.lower() in ("label", "labels")], "--label")
        if not candidates:
            raise self._lacks("label")
        if others := candidates[1:]:
            self.remarks.append(
                f"The label could also be {_names(others)}. To take one, name it as in --label "
                f"{shlex.quote(others[0].name)}."
            )
        return candidates[:1]

    def _target_of_flags(self, flags: list[Column]) -> None:
        """Columns of which every row has exactly one are classes."""
        is_one_hot = all(sum(is_on(row[column.position]) for column in flags) == 1 for row in self.rows)
        self.keys.setdefault("target", "label" if is_one_hot else "multi-label")

    def _target(self, label: Column) -> None:
        named = self.table.keys and label.name in self.table.keys.classes
        if label.vector_width:
            self.remarks.append("Each label is a vector of zeros and ones, so the classes are named by place, from 0.")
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

    def _verdicts(self, labels: list[Column]) -> None:
        """Leave out the rows that an annotator ignored, and those whose label was rejected."""
        for column in filter(is_verdict, self.columns):
            kept = {"accept", "reject"} if column in labels else {"accept"}
            if unwanted := sorted(column.counts.keys() - kept):
                self._leave_out(column.name, unwanted)

    def _leave_out(self, name: str, values: list[str]) -> None:
        self.keys["leave_out"] = {name: values} | self.keys.get("leave_out", {})

    def _language(self, texts: list[Column]) -> None:
        if "language" in self.keys:
            return
        found = languages.detect([text for column in texts for text in column.sample])
        if found.code != languages.ENGLISH:
            self.keys["language"] = found.code
            self.remarks.append(
                f"The text looks like {found.name}, so the language is {found.code}. If that is wrong, pass --language."
            )
