"""Read the body of `POST /predict`, and say exactly what is wrong with a bad one."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any

import pydantic
from pydantic import Field
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException

from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.table import RecordKeys, Table
from compalign_ray.errors import InputError, suggest
from compalign_ray.inference.predictor import RowPredictor
from compalign_ray.serving.limits import MAX_CELL_CHARACTERS, MAX_EXPLAINED_CHARACTERS, MAX_ROWS

TOO_LARGE = HTTPStatus(413)
_SHAPE = 'Send {"texts": ["…"]} or {"rows": [{"COLUMN": "…"}]}.'


class Body(pydantic.BaseModel, strict=True, extra="forbid"):
    """Give either `texts` or `rows`."""

    texts: Annotated[list[str | None], Field(max_length=MAX_ROWS, fail_fast=True)] | None = Field(
        None, description="The texts, for a model that reads one column. A missing text is null."
    )
    rows: Annotated[list[dict[str, Any]], Field(max_length=MAX_ROWS, fail_fast=True)] | None = Field(
        None, description="An object for each row, with the model's columns. Other keys are ignored."
    )
    top: int | None = Field(None, description="Give the probabilities of only this many of the likeliest labels.")
    abstain: float | None = Field(None, description="Give no prediction where the best probability is under this.")
    explain: bool = Field(False, description="Add the words that weighed most for each prediction.")


@dataclass(frozen=True)
class Question:
    """A request that has passed every check."""

    body: Body
    key: str
    """Which of `texts` and `rows` it has."""
    columns: list[list[str]]
    """A list of cells for each of the model's columns."""


def read_question(data: bytes, model: RowPredictor[Any]) -> Question:
    """Raise HTTPException if the body is not JSON or is over a limit, and InputError for any other fault."""
    try:
        body = Body.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except pydantic.ValidationError as errors:
        raise _fault(errors.errors(include_input=False)[0]) from None
    model.check_choices(body.top, body.abstain, explain=body.explain)
    if body.rows is not None and body.texts is None:
        question = Question(body, "rows", _columns_of_rows(body.rows, model))
    elif body.texts is not None and body.rows is None:
        question = Question(body, "texts", _columns_of_texts(body.texts, model))
    else:
        raise InputError(f"The body needs exactly one of `texts` and `rows`. {_SHAPE}")
    _check_sizes(question, model.columns)
    return question


def _fault(error: ErrorDetails) -> Exception:
    kind, place = error["type"], error["loc"]
    if kind == "json_invalid":
        cause = error["ctx"]["error"]
        return HTTPException(HTTPStatus.BAD_REQUEST, f"The body is not JSON in UTF-8: {cause}. {_SHAPE}")
    if not place:
        return InputError(f"The body is not a JSON object. {_SHAPE}")
    key = str(place[0])[:40]
    if kind == "extra_forbidden":
        return InputError(f"The body has the unknown key {key!r}. {suggest(key, Body.model_fields)}")
    if kind == "too_long":
        return HTTPException(TOO_LARGE, f"`{key}` has over {MAX_ROWS:,} items. Divide them among several requests.")
    where = key + "".join(f"[{number}]" for number in place[1:])
    return InputError(
        f"{where}: {error['msg']}. {_SHAPE if key in ('texts', 'rows') else 'Correct it, or leave it out.'}"
    )


def _columns_of_texts(texts: list[str | None], model: RowPredictor[Any]) -> list[list[str]]:
    if len(model.columns) > 1:
        raise InputError(f"texts: this model reads the columns {model.columns}. Send `rows`, each with those keys.")
    return [[model.text_in(cell) for cell in as_cells(texts)]]


def _columns_of_rows(rows: list[dict[str, Any]], model: RowPredictor[Any]) -> list[list[str]]:
    """Read the rows as `predict` reads JSON Lines: a key that only some rows lack is an empty cell there."""
    if not rows:
        return [[] for _ in model.columns]
    keys = RecordKeys(rows).names()
    table = Table("`rows`", list(dict.fromkeys(keys.values())), [], iter(()))
    if missing := [name for name in model.columns if not table.positions(name)]:
        raise InputError(
            f"rows: no row has the key {missing[0]!r}. This model reads the columns {model.columns}. Give each, with "
            "null for an empty cell."
        )
    names = [table.header[table.column(name, "that key")] for name in model.columns]
    named = [{keys[key]: value for key, value in row.items()} for row in rows]
    return [[model.text_in(cell) for cell in as_cells(row.get(name) for row in named)] for name in names]


def _check_sizes(question: Question, names: list[str]) -> None:
    for name, column in zip(names, question.columns, strict=True):
        for row, cell in enumerate(column):
            if len(cell) > MAX_CELL_CHARACTERS:
                place = f"texts[{row}]" if question.key == "texts" else f"rows[{row}].{name}"
                raise HTTPException(
                    TOO_LARGE, f"{place} has {len(cell):,} characters. Shorten it to {MAX_CELL_CHARACTERS:,}."
                )
    characters = sum(len(cell) for column in question.columns for cell in column)
    if question.body.explain and characters > MAX_EXPLAINED_CHARACTERS:
        raise HTTPException(
            TOO_LARGE,
            f"`{question.key}` has {characters:,} characters, and with `explain` the limit is "
            f"{MAX_EXPLAINED_CHARACTERS:,}. Divide the request, or use `predict --explain`.",
        )
