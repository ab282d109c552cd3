"""What a tagger reads from a file: plain lines, a table, JSON records or CoNLL. A path of None means stdin."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from compalign_ray.corpora.readers.tagging.columns import read_columns
from compalign_ray.corpora.readers.tagging.recognising import column_format, is_json
from compalign_ray.corpora.readers.tagging.records import (
    PARQUET_SUFFIXES,
    Record,
    file_lines,
    given_text,
    given_tokens,
    json_records,
)
from compalign_ray.corpora.readers.tagging.universal import read_parts_of_speech, read_propositions
from compalign_ray.corpora.readers.text import whole_lines
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.files import table_from_stream
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Table, is_empty, names_column
from compalign_ray.corpora.tables.titles import open_with_columns
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.inference.manifest import READING_KEYS
from compalign_ray.inference.passages import Passage
from compalign_ray.inference.streaming import CHUNK, is_table_file, open_stream, start_of
from compalign_ray.inference.tagger import PREDICATE, Tagger
from compalign_ray.progress import Reporter

_BY_CONTENT = {".tsv", ".jsonl", ".ndjson", ".json", *PARQUET_SUFFIXES}
"""A file with such a table's suffix may hold tokens."""
_NAME_PREDICATE = (
    "This model finds the roles of one predicate, which has to be named: with --predicate WORD beside --text, after "
    "a tab on each line, or in the column `predicate` of a table or of JSON Lines."
)


@dataclass(frozen=True)
class Question:
    """One text to tag."""

    place: str
    """Where it stands, for a message."""
    record: Record
    """All that is printed before its spans."""
    text: str | list[str]
    """A list is its tokens."""
    predicate: str = ""


def tag_records(tagger: Tagger, questions: Iterable[Question], abstain: float | None) -> Iterator[Record]:
    """Yield each question's record with its `spans`.

    One that the model refuses gets None for them, and an error after the last record names it.
    """
    questions = iter(questions)
    refusals = []
    while chunk := list(islice(questions, CHUNK)):
        passages = {}
        for number, question in enumerate(chunk):
            try:
                passages[number] = tagger.passage(question.text, question.predicate)
            except InputError as error:
                refusals.append(f"{question.place}: {error if question.predicate.strip() else _NAME_PREDICATE}")
        if refusals and not any(passage.words for passage in passages.values()):
            raise InputError(refusals[0])
        result = tagger.tag(list(passages.values())).with_choices(None, abstain)
        rows = dict(zip(passages, range(len(result)), strict=True))
        for number, question in enumerate(chunk):
            added: dict[str, Any] = {"spans": None}
            if number in rows:
                added = {} if isinstance(question.text, str) else {"tags": result.tags[rows[number]]}
                added["spans"] = [span._asdict() for span in result.spans[rows[number]]]
            yield {f"input_{key}" if key in added else key: value for key, value in question.record.items()} | added
    if refusals:
        raise CompalignError(f"{refusals[0]} Every text is printed, and {len(refusals):,} such have null for spans.")


def given_questions(tagger: Tagger, texts: Iterable[str], predicates: Iterable[str]) -> Iterator[Question]:
    """Pair each --text with a --predicate, or one text with each."""
    texts, predicates = as_cells(texts), as_cells(predicates)
    if not predicates:
        return _lines(tagger, texts, "--text")
    if len(texts) not in (1, len(predicates)):
        raise InputError("Give one --predicate for each --text, or any number of them for a single --text.")
    pairs = zip(texts * len(predicates), predicates, strict=False)
    return (Question("--predicate", {"text": text, PREDICATE: word}, text, word) for text, word in pairs)


def file_questions(
    tagger: Tagger, path: Path | None, options: TableOptions, lines: bool | None, reporter: Reporter
) -> Iterator[Question]:
    """Unless `lines` says that it is plain lines or a table, the file's name and its start say what it is."""
    if path and is_table_file(path, lines) and (path.is_dir() or not _BY_CONTENT & {*map(str.lower, path.suffixes)}):
        yield from _rows(tagger, open_with_columns(path, options, tagger.columns), reporter)
        return
    with open_stream(path) as (stream, place):
        start = first_lines(stream, options)
        content = file_lines(stream, place, options.encoding)
        header = "".join(start[options.first_line - 1 :]).strip().partition("\n")[0]
        if lines:
            yield from _lines(tagger, whole_lines(content), place)
        elif is_json(start) or place.lower().endswith(PARQUET_SUFFIXES):
            yield from _records(tagger, content, place)
        elif lines is None and (name := column_format(place, start)):
            yield from _sentences(tagger, name, content, place, reporter)
        elif lines is False or (path and is_table_file(path, lines)) or names_column(header, "text"):
            yield from _rows(tagger, table_from_stream(stream, place, options), reporter)
        else:
            yield from _lines(tagger, whole_lines(content), place)


def first_lines(stream: io.BufferedReader, options: TableOptions) -> list[str]:
    """Return the lines with which a stream starts, and leave them in it."""
    return io.StringIO(start_of(stream, options), newline=None).readlines()


def _lines(tagger: Tagger, lines: Iterable[str], place: str) -> Iterator[Question]:
    for number, line in enumerate(lines, start=1):
        cells = line.rsplit("\t", len(tagger.columns) - 1)
        where = place if place.startswith("--") else f"{place}, line {number}"
        yield Question(where, dict(zip(tagger.columns, cells, strict=False)), *cells)


def _rows(tagger: Tagger, table: Table, reporter: Reporter) -> Iterator[Question]:
    if tagger.tagging.predicates and not table.positions(PREDICATE):
        raise InputError(f"{table.place}: {_NAME_PREDICATE}")
    advice = "that name in the header, or pass --lines if each line is one text"
    positions = [table.column(name, advice) for name in tagger.columns]
    for number, row in table.rows():
        if len(row) == 1 or not is_empty(row):
            record = dict(zip(table.header, row, strict=True))
            yield Question(f"{table.place}, line {number}", record, *(row[position] for position in positions))
    for note in table.notes:
        reporter.note(note)


def _records(tagger: Tagger, lines: Iterable[str], place: str) -> Iterator[Question]:
    own_key = _own_text_key(tagger, "spans")
    for number, record in json_records(lines, place):
        key = own_key if own_key in record else None
        text: str | list[str] | None = given_text(record, key)
        if text is None and (tokens := given_tokens(record, key)):
            text, record = tokens, {**record, "text": " ".join(tokens)}
        is_missing = any(name in record and not record[name] for name in (key, "text", "tokens"))
        if text is None and not is_missing:
            raise InputError(
                f"{place}, line {number}: the record has no text. Give a string as `text`, or a list as `tokens`."
            )
        yield Question(f"{place}, line {number}", record, text or "", as_cells([record.get(PREDICATE)])[0])


def _sentences(tagger: Tagger, name: str, lines: Iterable[str], place: str, reporter: Reporter) -> Iterator[Question]:
    """Keep the file's own tokens. For roles, a sentence is asked about once for each predicate in its column 11."""
    if tagger.tagging.predicates and name != "propositions":
        raise InputError(f"{place}: {_NAME_PREDICATE} In CoNLL-U, mark each predicate in an eleventh column.")
    if tagger.tagging.predicates:
        file = read_propositions(lines, place, with_roles=False)
    elif name == "conll":
        file = read_columns(lines, place, int(_own_text_key(tagger, name) or 0))
    else:
        file = read_parts_of_speech(lines, place, "upos")
    for note in file.notes:
        reporter.note(note)
    for sentence in file.sentences:
        passage = Passage.of_tokens(sentence.words)
        where, record = f"{place}, line {sentence.line}", {"text": passage.text, "tokens": sentence.words}
        if not tagger.tagging.predicates:
            yield Question(where, record, sentence.words)
        for frame in sentence.label if tagger.tagging.predicates else ():
            word = passage.name_of(frame["predicate"])
            yield Question(where, record | {PREDICATE: word}, sentence.words, word)


def _own_text_key(tagger: Tagger, format_name: str) -> str | None:
    """Return the `task.text` that the model's study named, if its files had this format."""
    return tagger.description[READING_KEYS].get("text") if tagger.format.name == format_name else None
