"""Predictions for a table, plain lines or CoNLL-U, a few thousand rows at a time."""

import io
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.tables.files import TABLE_SUFFIXES, open_table, table_from_stream
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Table, names_column
from compalign_ray.errors import InputError
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.parser import Parser
from compalign_ray.inputs.archives import explained, members

CHUNK = 4096
_CONLLU = re.compile(r"^(1(-\d+)?((\t[^\t\n]*){7}|( +\S+){1,8} +_ )|# (sent_id|text) = )", re.MULTILINE)


def predict_rows(model: TextClassifier, file: str, options: TableOptions, *, lines: bool | None) -> Iterator[list[str]]:
    """A header, and then each input row with its prediction and probabilities. `file` may be `-`."""
    for table in _open(model, file, options, lines):
        positions = [table.column(name, "the header") for name in model.columns]
        added = ["prediction", *(f"p_{label}" for label in model.labels)]
        yield [*(f"input_{name}" if name in added else name for name in table.header), *added]
        rows = (row for _, row in table.rows() if len(row) == 1 or any(cell.strip() for cell in row))
        while chunk := list(islice(rows, CHUNK)):
            result = model.predict(*([row[position] for row in chunk] for position in positions))
            for row, label, probabilities in zip(chunk, result.labels, result.probabilities, strict=True):
                has_text = all(row[position].strip() for position in positions)
                yield row + ([label, *(f"{p:.6f}" for p in probabilities)] if has_text else [""] * len(added))


def text_chunks(model: TextClassifier, file: str, options: TableOptions) -> Iterator[list[str]]:
    """Every text of a table, or every line."""
    for table in _open(model, file, options, None):
        positions = [table.column(name, "the header") for name in model.columns]
        texts = (row[position] for _, row in table.rows() for position in positions if row[position].strip())
        while chunk := list(islice(texts, CHUNK)):
            yield chunk


def _open(model: TextClassifier, file: str, options: TableOptions, lines: bool | None) -> Iterator[Table]:
    """Yields once, while the file is open."""
    if _is_table(file, lines):
        yield open_table(Path(file), options)
    else:
        yield from (_from_stream(model, stream, place, options, lines) for stream, place in _streams(file))


def parse_file(parser: Parser, file: str, options: TableOptions, *, lines: bool | None) -> Iterator[str]:
    """Each sentence's tree. Unless the user says that it is plain lines, a file is CoNLL-U if it starts like that."""
    if lines is False or _is_table(file, lines):
        raise InputError(f"{file}: a parser reads plain text or CoNLL-U. Give such a file, or pass --lines.")
    for stream, place in _streams(file):
        start = stream.peek(4096).decode(options.encoding, "ignore").lstrip("\ufeff")
        is_conllu = not lines and (".conllu" in file.lower() or bool(_CONLLU.search(start)))
        yield from parser.parse_stream(stream, place, options.encoding, is_conllu=is_conllu)


def _is_table(file: str, lines: bool | None) -> bool:
    return Path(file).is_dir() or bool(not lines and TABLE_SUFFIXES.intersection(map(str.lower, Path(file).suffixes)))


def _streams(file: str) -> Iterator[tuple[Any, str]]:
    """Yields once, while the file is open."""
    if file == "-":
        yield io.BufferedReader(sys.stdin.buffer), "stdin"
        return
    with explained(Path(file)):
        if Path(file).is_file() and len(list(islice(members(Path(file)), 2))) > 1:
            raise InputError(f"{file} holds several files. Unpack it, and give one of them.")
        yield from ((member.stream, member.place) for member in members(Path(file)))


def _from_stream(model: TextClassifier, stream: Any, place: str, options: TableOptions, lines: bool | None) -> Table:
    """Unless the user says which it is, a stream is a table if its first line names the text column."""
    first = stream.peek(4096).decode(options.encoding, "ignore").lstrip("\ufeff \r\n").partition("\n")[0]
    records = first.startswith('{"')
    if lines is False or (lines is None and (records or names_column(first, model.columns[0]))):
        return table_from_stream(stream, f"{place}.jsonl" if records else place, options)
    if len(model.columns) > 1:
        raise InputError(
            f"{place}: this model reads pairs, so give a table with the columns {' and '.join(model.columns)}."
        )
    rows = (
        (number, [line.rstrip("\r\n")]) for number, line in enumerate(text_lines(stream, place, options.encoding), 1)
    )
    return Table(place, model.columns, [], rows)
