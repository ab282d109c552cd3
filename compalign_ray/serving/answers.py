"""The JSON that the server answers with."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.predictions import Predictions
from compalign_ray.inference.tagger import Tagger
from compalign_ray.inference.taggings import Taggings
from compalign_ray.tasks.mixing import JOINER


class WeightedWord(BaseModel):
    word: str
    weight: float = Field(description="How far the log-odds of the prediction fall without the word.")


class Answer(BaseModel):
    prediction: str | list[str] | float | None = Field(
        description="A label, a list of labels or a score, as the model gives. If it is null, `reason` says why."
    )
    probabilities: dict[str, float] = Field(description="Each label's probability. With `top`, the best is first.")
    reason: Literal["no text", "no known word", "abstained"] | None = Field(
        None, description="Why there is no prediction. A row that has one lacks this key."
    )
    explanation: list[WeightedWord] | None = Field(None, description="With `explain`: the heaviest words first.")


class Answers(BaseModel):
    predictions: list[Answer] = Field(description="An answer for each text or row, in their order.")
    notes: list[str] = Field([], description="Only if a cell should hold a number and does not.")


class LabelledSpan(BaseModel):
    start: int = Field(description="The offset of its first character, in Unicode code points from 0.")
    end: int = Field(description="The offset of the first character after it.")
    text: str
    label: str
    probability: float = Field(description="The least probability that any of its tokens has for its tag.")


class TaggedAnswer(BaseModel):
    prediction: list[LabelledSpan] = Field(description="The text's spans, from left to right.")
    probabilities: dict[str, float] = Field(description="It is empty, since each span has its own.")


class TaggedAnswers(BaseModel):
    predictions: list[TaggedAnswer] = Field(description="An answer for each text or row, in their order.")


class Health(BaseModel):
    status: Literal["ok"]
    model: dict[str, Any] = Field(description="The model's study, cell, trial, columns and labels.")
    limits: dict[str, int] = Field(description="What one request may hold, and how many may be open.")


class Refusal(BaseModel):
    error: str = Field(description="The place of the fault, and its fix.")


def answers_of(model: TextClassifier, columns: list[list[str]], result: Predictions) -> dict[str, Any]:
    """Return what `Answers` describes. It is made of plain dicts, since checking each probability again is slow."""
    answers = []
    tops = result.top if result.top_count else None
    for row, (label, probabilities) in enumerate(zip(result.labels, result.probabilities, strict=True)):
        is_blank = label is None and not result.unknown[row] and bool(np.isnan(probabilities).all())
        pairs = tops[row] if tops else zip(result.classes, probabilities.tolist(), strict=True)
        answer: dict[str, Any] = {"prediction": _typed(model, label), "probabilities": {} if is_blank else dict(pairs)}
        if label is None:
            answer["reason"] = "no text" if is_blank else "no known word" if result.unknown[row] else "abstained"
        if result.explanations is not None:
            answer["explanation"] = [{"word": word, "weight": weight} for word, weight in result.explanations[row]]
        answers.append(answer)
    notes = _stray_notes(model, columns)
    return {"predictions": answers, "notes": notes} if notes else {"predictions": answers}


def _stray_notes(model: TextClassifier, columns: list[list[str]]) -> list[str]:
    notes = []
    for code, cells in zip(model.coder.columns, model.layout.feature_cells(columns), strict=True):
        if strays := [row for row, cell in enumerate(cells) if code.is_unreadable(cell)]:
            notes.append(
                f"{code.name!r} has no number in {len(strays):,} of the rows, such as rows[{strays[0]}]. "
                "It is unknown there."
            )
    return notes


def _typed(model: TextClassifier, label: str | None) -> str | list[str] | float | None:
    """Turn what `predict` prints into the JSON value that it stands for."""
    if label is None or model.kind.has_classes:
        return label
    if not model.predicts_labels:
        return float(label)
    return label.split(JOINER) if label else []


def spans_of(_model: Tagger, _columns: list[list[str]], result: Taggings) -> dict[str, Any]:
    """Return what `TaggedAnswers` describes."""
    rows = ([span._asdict() for span in spans] for spans in result.spans)
    return {"predictions": [{"prediction": spans, "probabilities": {}} for spans in rows]}


class AnswerForm(NamedTuple):
    schema: type[BaseModel]
    write: Callable[[Any, list[list[str]], Any], dict[str, Any]]
    """Makes the JSON of a model's answers to some columns."""


FORMS = {Predictions: AnswerForm(Answers, answers_of), Taggings: AnswerForm(TaggedAnswers, spans_of)}
"""The form for each type of answers that a model gives."""
