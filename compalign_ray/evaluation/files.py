"""Load the models to evaluate, and score them on a file in the way that suits their type."""

from collections.abc import Mapping, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any, TypeAlias

from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import InputError
from compalign_ray.evaluation.evaluating import evaluate_models
from compalign_ray.evaluation.results import ModelScores
from compalign_ray.evaluation.tagged import evaluate_taggers
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.ensemble import load_any_model
from compalign_ray.inference.own_code import edited_code
from compalign_ray.inference.parser import Parser
from compalign_ray.inference.streaming import open_texts
from compalign_ray.inference.tagger import Tagger
from compalign_ray.progress import Reporter

Scorable: TypeAlias = TextClassifier | Tagger


def load_for_evaluation(folder: str | Path, reporter: Reporter) -> Scorable:
    model = load_any_model(folder, reporter)
    if isinstance(model, Parser):
        raise InputError(f"{folder} holds a parser, which `evaluate` does not score. Its study's report does.")
    for warning in edited_code(model.description):
        reporter.note(warning)
    return model


def evaluate_file(
    models: Mapping[str, Scorable],
    path: Path | None,
    options: TableOptions,
    reporter: Reporter,
    *,
    label_columns: Sequence[str] = (),
    metric: str | None = None,
    all_rows: bool = False,
) -> ModelScores:
    """Score some models on a labelled file, or on stdin if `path` is None, and compare each with the first."""
    first, *others = models.values()
    if any(other.kind.tagging != first.kind.tagging for other in others):
        kinds = " and ".join(f"{name} predicts {model.kind.name}" for name, model in models.items())
        raise InputError(f"These models cannot be compared, since {kinds}. Evaluate each by itself.")
    choices = {"label_columns": label_columns, "metric": metric, "all_rows": all_rows}
    return _evaluate(first, models, path, options, reporter, **choices)


@singledispatch
def _evaluate(
    first: Any, models: Any, path: Path | None, options: TableOptions, reporter: Reporter, **choices: Any
) -> ModelScores:
    with open_texts(first, path, options, lines=False) as table:
        return evaluate_models(models, table, reporter, **choices)


_evaluate.register(Tagger, evaluate_taggers)
