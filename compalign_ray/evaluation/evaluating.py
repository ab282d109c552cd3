"""Score some exports on the same rows, and compare each with the first."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from compalign_ray.corpora.splitting import related
from compalign_ray.corpora.tables.table import Table
from compalign_ray.errors import InputError, first_few, suggest
from compalign_ray.evaluation.labelled import LabelledRows, Models, common_spellings, read_labelled, target_of
from compalign_ray.evaluation.results import ALL_LABELS, SHARED_LABELS, ModelScores
from compalign_ray.evaluation.scoring import ANSWER_ARRAYS, Sheet
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.folder import ExportedModel
from compalign_ray.inference.refusals import answer_or_refuse
from compalign_ray.inference.seen_rows import seen_rows
from compalign_ray.progress import Reporter

_CHUNK = 1024
_NAMED_LABELS = 5
_UNANSWERED = {
    "label": "They count as errors.",
    "multi-label": "They count as having no label.",
    "score": "They count as the mean of its other answers.",
}
_TARGETS = {"label": "one label", "multi-label": "several labels", "score": "a number"}


def evaluate_models(
    models: Models,
    table: Table,
    reporter: Reporter,
    *,
    label_columns: Sequence[str] = (),
    metric: str | None = None,
    all_rows: bool = False,
) -> ModelScores:
    """Score what `predict` answers for each labelled row. Unless `all_rows`, a row that a model saw is left out."""
    first = next(iter(models.values()))
    target = _shared_target(models)
    metric = checked_metric(first, metric)
    rows = read_labelled(table, models, label_columns)
    notes = list(rows.notes)
    seen = {name: seen_rows(model, rows.inputs[name]) for name, model in models.items()}
    kept = scored_rows(rows, seen, notes, all_rows=all_rows)
    labels = list(compress(rows.labels, kept))
    support = Counter(first.kind.classes_in(labels))
    spellings = common_spellings(models)
    known = {name: [spellings.get(label, label) for label in model.labels] for name, model in models.items()}
    classes = list(dict.fromkeys([*(label for own in known.values() for label in own), *sorted(support)]))
    answers = {}
    for name, model in models.items():
        columns = [list(compress(column, kept)) for column in rows.inputs[name]]
        answers[name] = _answers(name, model, columns, reporter)
        if unanswered := answers[name].count(None):
            notes.append(
                f"{name} gives no answer for {unanswered:,} rows, which have no word that it knows or no text that it "
                f"can read. {_UNANSWERED[target]}"
            )
    arrays = {name: ANSWER_ARRAYS[target](answer, classes, spellings) for name, answer in answers.items()}
    groups = related(rows.groups)[kept] if rows.groups else np.arange(len(labels))
    sheet = Sheet(classes, first.kind.targets(labels, classes), arrays, groups)
    strangers = {name: [label for label, _ in support.most_common() if label not in known[name]] for name in models}
    notes += [_strangers_note(name, labels, support, known[name]) for name, labels in strangers.items() if labels]
    scores = [
        {
            "model": name,
            **_scores(sheet, name, first, metric),
            "unanswered": answers[name].count(None),
            "seen_rows": None if (mask := seen[name]) is None else int(mask.sum()),
            "unknown_labels": strangers[name],
        }
        for name in models
    ]
    by_class = [row for name in models if first.predicts_labels for row in sheet.by_class(name)]
    unknown = {label for labels in strangers.values() for label in labels}
    return ModelScores.of(metric, len(labels), scores, by_class, _comparisons(sheet, metric, unknown), notes)


def _shared_target(models: Models) -> str:
    targets = {target_of(model): name for name, model in models.items()}
    if len(targets) > 1:
        kinds = " and ".join(f"{name} predicts {_TARGETS[target]}" for target, name in targets.items())
        raise InputError(f"These models cannot be compared, since {kinds}. Evaluate each by itself.")
    return next(iter(targets))


def checked_metric(model: ExportedModel, given: str | None) -> str:
    metric = (given or model.description["shape"]["metric"]).lower().replace("_", "-")
    if metric not in model.kind.metrics:
        raise InputError(f"--metric: this task is not scored by {given!r}. {suggest(metric, model.kind.metrics)}")
    return metric


def scored_rows(
    rows: LabelledRows, seen: dict[str, np.ndarray | None], notes: list[str], *, all_rows: bool
) -> np.ndarray:
    """Return a mask of the rows to score, and add to `notes` what the models had seen of them."""
    notes += [
        f"{name} is from an earlier release, and has no record of its training rows. Its score is too high if it was "
        "trained on some of these. Export it again to have that checked."
        for name, mask in seen.items()
        if mask is None
    ]
    masks = {name: mask for name, mask in seen.items() if mask is not None and mask.any()}
    everything = np.ones(len(rows.labels), bool)
    if not masks:
        return everything
    fresh = ~np.any(list(masks.values()), axis=0)
    counts = ", ".join(f"{mask.sum():,} by {name}" for name, mask in masks.items())
    found = f"{(~fresh).sum():,} of the {len(fresh):,} rows have a text that was seen in training or tuning ({counts})"
    if all_rows:
        notes.append(f"{found}. They are scored too, which flatters whichever model saw them.")
        return everything
    if not fresh.any():
        raise InputError(
            f"{rows.place}: {found}, so none is left to score. Give newer rows, or pass --all-rows. A study with "
            "`task.folds` learns from every row, and `run --set task.folds=null` keeps a test split unseen."
        )
    notes.append(f"{found}. They are left out of every score, unless you pass --all-rows.")
    return fresh


def _answers(name: str, model: TextClassifier, columns: list[list[str]], reporter: Reporter) -> list[str | None]:
    labels: list[str | None] = []
    with reporter.stage(f"Predicting with {name}", len(columns[0])) as done:
        for start in range(0, len(columns[0]), _CHUNK):
            labels += answer_or_refuse(model, [column[start : start + _CHUNK] for column in columns])[0].labels
            done(len(labels))
    return labels


def _strangers_note(name: str, strangers: list[str], support: Counter[str], known: list[str]) -> str:
    listed = first_few([f"{label[:60]!r} ({support[label]:,} rows)" for label in strangers], _NAMED_LABELS)
    note = f"{name} does not know the label {listed}, and so gets those wrong."
    if len(strangers) == len(support):
        note += f" It knows none of the file's labels. Its own are like {known[0]!r}, so check --label."
    return note


def _scores(sheet: Sheet, name: str, model: TextClassifier, metric: str) -> dict[str, float]:
    """Return every score of the task's kind, `metric` first."""
    scores = {each: sheet.score(name, each) for each in (metric, *model.kind.metrics)}
    return scores | model.mixing.beside(sheet.truth, sheet.answers[name], metric)


def _comparisons(sheet: Sheet, metric: str, unknown: set[str]) -> list[dict[str, Any]]:
    """Compare on all rows, and again without the rows that have a label which some model does not know."""
    comparisons = [row | {"labels": ALL_LABELS} for row in sheet.comparisons(metric)]
    if unknown:
        shared = sheet.masks(sheet.truth)[:, [label in unknown for label in sheet.classes]].sum(1) == 0
        comparisons += [row | {"labels": SHARED_LABELS} for row in sheet.of_rows(shared).comparisons(metric)]
    return comparisons
