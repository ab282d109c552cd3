"""Predictions for a table, plain lines or CoNLL-U, a few thousand rows at a time. A path of None means stdin."""

import csv
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compalign_ray.corpora.features.strays import StrayCells
from compalign_ray.corpora.readers.text import text_lines, whole_lines
from compalign_ray.corpora.tables import fasttext
from compalign_ray.corpora.tables.cells import as_cells, text_of
from compalign_ray.corpora.tables.files import holds_table, table_from_stream
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import DELIMITERS, Keys, Rows, Table, is_empty, names_column
from compalign_ray.corpora.tables.titles import open_with_columns
from compalign_ray.corpora.tokens.limit import MAX_TOKENS
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.inference.explaining import explained
from compalign_ray.inference.predictions import Predictions, added_columns
from compalign_ray.inference.predictor import Predictor
from compalign_ray.inputs import archives
from compalign_ray.progress import SILENT, Reporter

if TYPE_CHECKING:  # an ONNX export carries this module, and no parser
    from compalign_ray.inference.parser import Parser

_Predict = Callable[..., Predictions]
CHUNK = 4096
_PEEKED_BYTES = 4096
_TITLE_LINES = 10
_LINES = Keys([])
"""Marks a table that is made of plain lines, each of which is printed even if it is blank."""
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_CONLLU = re.compile(r"^(1(-\d+)?((\t[^\t\n]*){7}|( +\S+){1,8} +_ )|# (sent_id|text) = )", re.MULTILINE)


def predict_rows(
    model: Predictor,
    opening: AbstractContextManager[Table],
    *,
    top: int | None = None,
    abstain: float | None = None,
    explain: bool = False,
    reporter: Reporter = SILENT,
) -> Iterator[list[str]]:
    """Yield a header, and then each row that `opening` gives, with its prediction and probabilities.

    A row whose text is too long for the model gets empty cells, and an error after the last row names it.
    """
    model.check_choices(top, abstain, explain=explain)
    unknown_rows = 0
    strays = StrayCells(model.coder)

    def predict(*columns: list[str]) -> Predictions:
        nonlocal unknown_rows
        result = model.answer(list(columns), top=top, abstain=abstain)
        unknown_rows += int(result.unknown.sum())
        return explained(model, list(columns), result) if explain else result

    with opening as table:
        positions = _text_positions(model, table)
        added = added_columns(model.labels, top, explain=explain)
        yield [*(f"input_{name}" if name in added else name for name in table.header), *added]
        no_answer = [""] * len(added)
        refusals: dict[int, str] = {}
        rows = (
            (number, row) for number, row in table.rows() if table.keys is _LINES or len(row) == 1 or not is_empty(row)
        )
        while chunk := dict(islice(rows, CHUNK)):
            lines = list(chunk)
            columns = [[text_of(row[position]) for row in chunk.values()] for position in positions]
            strays.count(model.layout.feature_cells(columns), lines)
            texts = {lines[row]: [column[row] for column in columns] for row in model.layout.answerable(columns)}
            answers, refused = _predict_chunk(predict, texts)
            refusals.update(refused)
            for number, row in chunk.items():
                yield row + answers.get(number, no_answer)
    for note in (*table.notes, *strays.notes()):
        reporter.note(note)
    if unknown_rows:
        reporter.note(f"{unknown_rows:,} of the rows have no word that the model knows, and so have no prediction.")
    if refusals:
        first = min(refusals)
        raise CompalignError(
            f"{table.place}, line {first}: {refusals[first]} Every row is printed, and {len(refusals):,} with such a "
            "text had no prediction."
        )


def _text_positions(model: Predictor, table: Table) -> list[int]:
    if not model.layout.has_lines:
        advice = f"the model's name for it in the header. It reads {', '.join(model.columns)}, whose cells may be empty"
        return [table.column(name, advice) for name in model.columns]
    advice = "the model's name for it in the header, or pass --lines if each line is one text"
    return [table.role(role, name, advice) for role, name in zip(("text", "text2"), model.columns, strict=False)]


def _predict_chunk(predict: _Predict, texts: dict[int, list[str]]) -> tuple[dict[int, list[str]], dict[int, str]]:
    """Return, by line, the cells to add to each row that has a prediction, and why the model refused others."""
    usual = {}
    answers = {}
    refusals = {}
    for number, row in texts.items():
        if sum(map(len, row)) <= MAX_TOKENS:  # no text has more tokens than characters
            usual[number] = row
            continue
        try:
            answers.update(_predict(predict, {number: row}))
        except InputError as error:
            refusals[number] = str(error)
    if usual:
        answers.update(_predict(predict, usual))
    return answers, refusals


def _predict(predict: _Predict, texts: dict[int, list[str]]) -> dict[int, list[str]]:
    columns = map(list, zip(*texts.values(), strict=True))
    return dict(zip(texts, predict(*columns).rows(), strict=True))


def text_chunks(model: Predictor, path: Path | None, options: TableOptions) -> Iterator[list[str]]:
    """Yield every text of a table, or every line, in lists of a few thousand."""
    with open_texts(model, path, options, None) as table:
        positions = _text_positions(model, table)[: len(model.text_columns)]
        texts = (text_of(row[position]) for _, row in table.rows() for position in positions if row[position].strip())
        while chunk := list(islice(texts, CHUNK)):
            yield chunk


def parse_file(parser: "Parser", path: Path | None, options: TableOptions, *, lines: bool | None) -> Iterator[str]:
    """Yield each sentence's tree. Unless `lines` is set, a file that is named or starts like CoNLL-U is that."""
    if lines is False or (path and is_table_file(path, lines)):
        raise InputError(f"{path or 'stdin'}: a parser reads plain text or CoNLL-U. Give such a file, or pass --lines.")
    with open_stream(path) as (stream, place):
        is_conllu = ".conllu" in place.lower() or bool(_CONLLU.search(start_of(stream, options)))
        yield from parser.parse_stream(stream, place, options.encoding, is_conllu=is_conllu and not lines)


def is_table_file(path: Path, lines: bool | None) -> bool:
    return os.path.isdir(path) or (not lines and holds_table(path))


@contextmanager
def open_texts(model: Predictor, path: Path | None, options: TableOptions, lines: bool | None) -> Iterator[Table]:
    """Open a table or plain lines. Unless `lines` says which it is, the file's name does, or else its start."""
    if path and is_table_file(path, lines):
        yield open_with_columns(path, _like_study(model, options), model.columns)
        return
    with open_by_content(model, path, options, lines) as table:
        yield table


@contextmanager
def open_given(model: Predictor, texts: Iterable[str]) -> Iterator[Table]:
    """Open the values of --text, each of which stands for a plain line."""
    yield _table_of_lines(model, as_cells(texts), "--text")


@contextmanager
def open_by_content(model: Predictor, path: Path | None, options: TableOptions, lines: bool | None) -> Iterator[Table]:
    """Do as `open_texts` does, whatever the file's name."""
    with open_stream(path) as (stream, place):
        yield _table_or_lines(model, stream, place, options, lines)


def _like_study(model: Predictor, options: TableOptions) -> TableOptions:
    """A model whose study had no header reads tables by the numbers of their columns, unless the user gives one."""
    if model.description["header"] or options.names_header_row:
        return options
    return options.with_header_row("none")


@contextmanager
def open_stream(path: Path | None) -> Iterator[tuple[Any, str]]:
    """Yield a stream and its name. Its further buffer makes `peek` wait for enough of a slow pipe."""
    if path is None:
        if sys.stdin is None:
            raise InputError("Cannot read stdin, which is closed. Give a file.")
        stdin: Any = sys.stdin.buffer
        yield io.BufferedReader(stdin), "stdin"
        return
    with archives.explained(path):
        # Only a regular file can be opened twice.
        if path.is_file() and len(list(islice(archives.members(path), 2))) > 1:
            raise InputError(f"{path} holds several files. Unpack it, and give one of them.")
        files = archives.members(path)
        member: Any = next(files, None)
        if member is None:
            raise InputError(f"{path} holds no file. Give a table, or a file with a text on each line.")
        yield io.BufferedReader(member.stream), member.place
        if next(files, None):
            raise InputError(f"{path} holds several files, and only the first was read. Unpack it.")


def start_of(stream: io.BufferedReader, options: TableOptions) -> str:
    return stream.peek(_PEEKED_BYTES).decode(options.encoding, "ignore").lstrip("\ufeff")


def _table_or_lines(
    model: Predictor, stream: io.BufferedReader, place: str, options: TableOptions, lines: bool | None
) -> Table:
    """Unless the user says which it is, a stream is a table if it starts as one does, and else a text on each line."""
    start = re.split(r"\r\n|\r|\n", start_of(stream, options))[options.first_line - 1 :]
    first = next((line.strip() for line in start if line.strip()), "")
    is_json = bool(_JSON.match("\n".join(start)))
    is_named = fasttext.is_labelled(first) or any(names_column(first, name) for name in model.columns)
    if lines is False or (lines is None and (is_json or is_named or not options.has_header)):
        return table_from_stream(stream, place, _like_study(model, options), suffix=".jsonl" if is_json else ".csv")
    if lines is None and (title := _title_length(start, model.columns[0])):
        number = options.first_line + title
        raise InputError(
            f"{place}: line {number} looks like a table's header, below a title. Pass --header-row {number}, or "
            "--lines if each line is a text."
        )
    return _table_of_lines(model, whole_lines(text_lines(stream, place, options.encoding)), place)


def _table_of_lines(model: Predictor, lines: Iterable[str], place: str) -> Table:
    if not model.layout.has_lines:
        raise InputError(
            f"{place}: this model reads the columns {', '.join(model.columns)}, and so no plain lines. Give a table "
            "with such a header. Its cells may be empty."
        )
    numbered = enumerate(lines, start=1)
    rows = _pairs(numbered, place, model.columns) if len(model.columns) > 1 else ((n, [line]) for n, line in numbered)
    return Table(place, model.columns, list(islice(rows, 1)), rows, _LINES)  # so that a bad start prints nothing


def _pairs(lines: Iterator[tuple[int, str]], place: str, columns: list[str]) -> Rows:
    for number, line in lines:
        if line.strip() and line.count("\t") != 1:
            raise InputError(
                f"{place}, line {number}: this model reads pairs. Give a table with the columns "
                f"{' and '.join(columns)}, or two texts on each line with one tab between them."
            )
        yield number, line.split("\t", 1)


def _title_length(start: list[str], column: str) -> int:
    """Count the lines above one that names the column and has as many cells as the next. Without one, return 0."""
    for position, (line, below) in enumerate(pairwise(start[: _TITLE_LINES + 2])):
        if not names_column(line, column):
            continue
        for delimiter in DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter))
            row = next(csv.reader([below], delimiter=delimiter))
            if len(header) == len(row) > 1:
                return position
    return 0
