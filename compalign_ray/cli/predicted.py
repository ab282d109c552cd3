"""What `predict` prints for each type of model."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path
from typing import Any

from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import InputError
from compalign_ray.inference.parser import Parser
from compalign_ray.inference.streaming import open_given, open_texts, parse_file, predict_rows
from compalign_ray.inference.tagger import Tagger
from compalign_ray.inference.tagger_files import file_questions, given_questions, tag_records
from compalign_ray.progress import Reporter
from compalign_ray.report.escaping import csv_line, spreadsheet_text


@dataclass(frozen=True)
class PredictRequest:
    """The arguments of `predict`. Without `texts`, it reads `path`, or else stdin."""

    path: Path | None
    texts: tuple[str, ...]
    predicates: tuple[str, ...]
    options: TableOptions
    lines: bool | None
    top: int | None
    abstain: float | None
    explain: bool
    verbatim: bool


@singledispatch
def predicted_lines(model: Any, request: PredictRequest, reporter: Reporter) -> Iterable[str]:
    """Give the output piece by piece. A classifier's is CSV."""
    if request.texts:
        opening = open_given(model, request.texts)
    else:
        opening = open_texts(model, request.path, request.options, request.lines)
    choices: dict[str, Any] = {"top": request.top, "abstain": request.abstain, "explain": request.explain}
    for row in predict_rows(model, opening, **choices, reporter=reporter):
        yield csv_line(row if request.verbatim else map(spreadsheet_text, row))


@predicted_lines.register
def _trees(model: Parser, request: PredictRequest, reporter: Reporter) -> Iterable[str]:
    if (request.top, request.abstain, request.explain) != (None, None, False):
        raise InputError(
            f"{model.location} holds a parser, to which --top, --abstain and --explain do not apply. Leave them out."
        )
    if request.texts:
        return model.parse(request.texts)
    return parse_file(model, request.path, request.options, lines=request.lines)


@predicted_lines.register
def _spans(model: Tagger, request: PredictRequest, reporter: Reporter) -> Iterator[str]:
    model.check_choices(request.top, request.abstain, explain=request.explain)
    if request.texts:
        questions = given_questions(model, request.texts, request.predicates)
    else:
        questions = file_questions(model, request.path, request.options, request.lines, reporter)
    for record in tag_records(model, questions, request.abstain):
        # Another key of the user's may hold half of a surrogate pair, which this writes as JSON's own escape.
        yield json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace").decode() + "\n"
