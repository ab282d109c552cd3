"""Write one trial's best checkpoint, with its words and vectors, as a model that stands alone."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from compalign_ray import __version__
from compalign_ray.corpora.languages import tokeniser_of
from compalign_ray.encoders.view import EncoderView
from compalign_ray.errors import CompalignError, InputError, suggest
from compalign_ray.export.calibrating import calibrate
from compalign_ray.export.card import model_card
from compalign_ray.export.inputs import prepare_again
from compalign_ray.export.refitting import Refitter
from compalign_ray.inference.encoders import save_encoders, untrained
from compalign_ray.inference.folder import PRECISIONS, trained_network
from compalign_ray.inference.held_files import write_contents
from compalign_ray.inference.manifest import CARD, GRAMMAR, MEMBERS, PARSER, TEXT_VIEWS, VECTORS, WEIGHTS, WORDS
from compalign_ray.inference.own_code import describe_code
from compalign_ray.inference.parser import Parser
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.report.ranking import ranked_cells, tested
from compalign_ray.search.outputs import outputs
from compalign_ray.space.schema import Space
from compalign_ray.store.records import Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.store.vectors import StoredVectors, VectorStore
from compalign_ray.training.learner import model_weights
from compalign_ray.vectors.encoder_words import common_words
from compalign_ray.vectors.sources import spellings
from compalign_ray.vectors.views import take

COMMONEST = 100_000
INCOMPLETE = (
    "The study was incomplete, so this model is only the best so far. Run the study to its end, and export it again."
)


def _has_weights(snapshot: Snapshot, trial: Trial) -> bool:
    """Only the best of all its epochs is kept, which a lowered `max_epochs` may leave out."""
    best, whole = snapshot.history(trial).best, snapshot.histories[trial.id]
    return best is not None and best == whole.best and not whole.pruned


def choose(snapshot: Snapshot, cell_name: str | None) -> Trial:
    """Take the recommended cell, and its confirm seed that is best on dev. The test score chooses nothing."""
    names = [cell.name for cell in snapshot.plan.cells]
    if cell_name is not None and cell_name not in names:
        raise InputError(f"--cell: the study has no cell {cell_name!r}. {suggest(cell_name, names)}")
    for cell in (cell for cell in ranked_cells(snapshot) if cell_name in (None, cell.name)):
        for trials in (tested(snapshot, cell), [snapshot.leader(cell)]):
            kept = [t for t in trials if t and _has_weights(snapshot, t)]
            if kept:
                return max(kept, key=lambda trial: snapshot.history(trial).standing or ())
    raise CompalignError(
        "No trial there has weights to export: it has not got far enough, was pruned, or was best after the "
        "present asha.max_epochs. Run the study to its end with confirm.seeds of 1 or more."
    )


def write_model(
    folder: Path,
    study: Study,
    snapshot: Snapshot,
    trial: Trial,
    space: Space,
    commonest: int,
    reporter: Reporter,
    refitter: Refitter | None = None,
) -> dict[str, Any]:
    """Write the model's files into the empty `folder`, and return its description.

    The study's corpus and vector files are read once more. Every file written here becomes part of the export.
    With a `refitter`, the weights are trained again, and the scores and the calibration remain the study's.
    """
    store = StoredVectors(study.files)
    history = snapshot.history(trial)
    best = history.best
    parts = []
    encoded_views: dict[str, EncoderView] = {}
    for number, own in enumerate(snapshot.members(trial) if trial.members else [trial]):
        variant = studied = prepare_again(space, own, study.description() or {}, store, reporter)
        record = snapshot.history(own).best
        weights = model_weights(study.trial(own).checkpoint(record)) if record else {}
        if refitter and record:
            variant, weights = refitter.refit(own, record, weights)
        place = folder / MEMBERS / str(number) if trial.members else folder
        parts.append(_write_network(place, own, weights, variant, space, commonest, store, reporter))
        encoded_views |= variant.encoded_views
    description = parts[0]
    kind = space.task.kind
    calibration = None
    if kind.mixing and kind.predicts_labels:
        calibration = calibrate(kind.mixing, outputs(trial, study.trial(trial), history, studied))
    if trial.members and best:
        mixture = safetensors.numpy.load(study.trial(trial).checkpoint(best))
        description = {
            "params": trial.params,
            "shape": parts[0]["shape"],
            "words": max(part["words"] for part in parts),
            "members": parts,
            **{name: values.tolist() for name, values in mixture.items()},
        }
    description = {
        "study": snapshot.plan.name,
        "study_complete": snapshot.complete,
        "cell": trial.cell,
        "trial": trial.id,
        "epoch": best and best.epoch,
        "dev_score": best and best.dev_score,
        "test_score": history.test and history.test.score,
        "test_beside": history.test.beside if history.test else {},
        "labels": snapshot.plan.labels,
        "columns": space.task.columns,
        "header": space.task.has_header,
        "format": space.task.format,
        "language": space.task.language,
        "tokeniser": tokeniser_of(space.task.language),
        "tags": space.task.tags,
        **description,
        **(calibration.described() if calibration else {}),
        **(refitter.described() if refitter else {}),
        "encoder_views": save_encoders(folder, encoded_views, weights=True),
        "exported_by": __version__,
    }
    notes = snapshot.plan.notes if snapshot.complete else [INCOMPLETE, *snapshot.plan.notes]
    (folder / CARD).write_bytes(model_card(description, notes, calibration).encode())
    return description


def _write_network(
    folder: Path,
    trial: Trial,
    weights: dict[str, torch.Tensor],
    variant: Variant,
    space: Space,
    commonest: int,
    store: VectorStore,
    reporter: Reporter,
) -> dict[str, Any]:
    """Write one trained model but for its frozen encoders, and return its share of the description."""
    folder.mkdir(parents=True, exist_ok=True)
    matrices = {name: torch.tensor(view.matrix) for name, view in variant.views.items()}
    trained_network(trial.params, variant.shape, matrices, weights, untrained(variant.tuned_views))
    words, vectors = _vocabulary(space, variant, commonest, store, reporter)
    description = {
        "params": trial.params,
        "shape": variant.shape.stored(),
        "words": len(words),
        "own_parser": bool(space.task.parser and Recipe(trial.params).entry.trees),
        **describe_code(trial.params["model"]),
        "text_views": {name: space.embeddings[name].text_kind for name in variant.text_views},
        "tuned_views": save_encoders(folder, variant.tuned_views, weights=False),
    }
    (folder / WORDS).write_bytes(json.dumps(words, ensure_ascii=False).encode())
    (folder / VECTORS).write_bytes(safetensors.torch.save(vectors))
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(weights))
    if variant.grammar:
        (folder / GRAMMAR).write_bytes(safetensors.numpy.save(vars(variant.grammar)))
    if description["own_parser"]:
        write_contents(folder / PARSER, Parser(str(space.task.parser), reporter).files.contents())
    for name, view in variant.text_views.items():
        view.save(folder / TEXT_VIEWS / name)
    return description


def _vocabulary(
    space: Space, variant: Variant, commonest: int, store: VectorStore, reporter: Reporter
) -> tuple[list[str], dict[str, torch.Tensor]]:
    """Return the study's words, and then each view's commonest, which training may never have seen."""
    own = variant.data.words
    taken = {}
    for name in variant.views:
        if name in variant.encoder_views:
            taken[name] = common_words(variant.encoder_views[name], commonest, reporter)
        else:
            spec = space.embeddings[name]
            taken[name] = take(name, spec, variant.data, spellings(own), space.seed, reporter, store, commonest)
    words = list(dict.fromkeys([*own, *(word for source in taken.values() for word in source.vectors)]))
    tensors = {}
    for name, source in taken.items():
        matrix = replace(source, subwords=None).lookup(words)
        matrix[: len(own)] = variant.views[name].matrix
        ids = np.flatnonzero(matrix.any(1))
        for (precision, dtype), part in zip(PRECISIONS.items(), np.split(ids, [(ids < len(own)).sum()]), strict=True):
            tensors[f"{name}/{precision}"] = torch.from_numpy(matrix[part]).to(dtype)
            tensors[f"{name}/{precision}/ids"] = torch.from_numpy(part.astype(np.int32))
    return words, tensors
