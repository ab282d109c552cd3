"""Write one trial's best checkpoint, with its words and vectors, as a model that stands alone."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from compalign_ray import __version__
from compalign_ray.errors import CompalignError, InputError, suggest
from compalign_ray.export.card import model_card
from compalign_ray.export.inputs import prepare_again
from compalign_ray.inference.folder import (
    DESCRIPTION,
    GRAMMAR,
    PARSER,
    PRECISIONS,
    TEXT_VIEWS,
    VECTORS,
    WEIGHTS,
    WORDS,
    trained_network,
)
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.finding import is_own, own_code
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.report.findings import tested
from compalign_ray.space.schema import Space
from compalign_ray.store.disk import DiskFiles
from compalign_ray.store.location import open_files
from compalign_ray.store.records import Trial
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.store.trial_files import encode
from compalign_ray.store.vectors import StoredVectors, VectorStore
from compalign_ray.training.learner import model_weights
from compalign_ray.vectors.sources import spellings
from compalign_ray.vectors.views import take

COMMONEST = 100_000


def _has_weights(snapshot: Snapshot, trial: Trial) -> bool:
    """Only the best of all its epochs is kept, which a lowered `max_epochs` may leave out."""
    best, whole = snapshot.history(trial).best, snapshot.histories[trial.id]
    return best is not None and best == whole.best and not whole.pruned


def choose(snapshot: Snapshot, cell_name: str | None) -> Trial:
    """The cell, and then the confirm seed, that are best on dev. The test score chooses nothing."""
    names = [cell.name for cell in snapshot.plan.cells]
    if cell_name is not None and cell_name not in names:
        raise InputError(f"--cell: the study has no cell {cell_name!r}. {suggest(cell_name, names)}")
    for cell in (cell for cell in snapshot.ranked_cells() if cell_name in (None, cell.name)):
        for trials in (tested(snapshot, cell), [snapshot.leader(cell)]):
            kept = [t for t in trials if t and _has_weights(snapshot, t)]
            if kept:
                return max(kept, key=lambda trial: snapshot.history(trial).standing or ())
    raise CompalignError(
        "No trial there has weights to export: it has not got far enough, was pruned, or was best after the "
        "present asha.max_epochs. Run the study to its end with confirm.seeds of 1 or more."
    )


def export_model(
    out: str, folder: str | Path, cell: str | None = None, commonest: int = COMMONEST, reporter: Reporter = SILENT
) -> dict[str, Any]:
    """Returns the model's description. The study's corpus and vector files are read once more."""
    target, study = DiskFiles(folder), Study(open_files(out))
    if target.root.is_file() or (target.names("") and WORDS not in target.names("")):
        raise InputError(f"{folder} holds something that is not a model. Give a new or empty folder.")
    snapshot = study.snapshot()
    trial = choose(snapshot, cell)
    recorded = study.description() or {}
    space = Space(**recorded["space"])
    if space.task.parser and Path(space.task.parser).resolve().is_relative_to(target.root.resolve()):
        raise InputError(f"{folder} holds the parser that this study reads. Give a new or empty folder.")
    history = snapshot.history(trial)
    best = history.best
    weights = model_weights(study.trial(trial).checkpoint(best)) if best else {}
    store = StoredVectors(study.files)
    variant = prepare_again(space, trial, recorded, store, reporter)
    matrices = {name: torch.tensor(view.matrix) for name, view in variant.views.items()}
    trained_network(trial.params, variant.shape, matrices, weights)
    words, vectors = _vocabulary(space, variant, commonest, store, reporter)
    description = {
        "study": snapshot.plan.name,
        "cell": trial.cell,
        "trial": trial.id,
        "epoch": best and best.epoch,
        "dev_score": best and best.dev_score,
        "test_score": history.test and history.test.score,
        "labels": snapshot.plan.labels,
        "columns": space.task.columns,
        "format": space.task.format,
        "language": space.task.language,
        "params": trial.params,
        "shape": variant.shape.stored(),
        "tags": space.task.tags,
        "own_parser": bool(space.task.parser and Recipe(trial.params).entry.trees),
        "code_folder": str(own_code(trial.params["model"]).folder) if is_own(trial.params["model"]) else None,
        "text_views": {name: space.embeddings[name].text_kind for name in variant.text_views},
        "exported_by": __version__,
    }
    # The description goes last, so a folder that has one is whole.
    target.delete(DESCRIPTION)
    target.write(WORDS, json.dumps(words, ensure_ascii=False).encode())
    target.write(VECTORS, safetensors.torch.save(vectors))
    target.write(WEIGHTS, safetensors.torch.save(weights))
    if variant.grammar:
        target.write(GRAMMAR, safetensors.numpy.save(vars(variant.grammar)))
    for part in (TEXT_VIEWS, PARSER):
        shutil.rmtree(target.root / part, ignore_errors=True)
    if description["own_parser"]:
        shutil.copytree(fetch(str(space.task.parser), reporter), target.root / PARSER)
    for name, view in variant.text_views.items():
        view.save(target.root / TEXT_VIEWS / name)
    target.write("README.md", model_card(description, len(words), snapshot.plan.notes).encode())
    target.write(DESCRIPTION, encode(description))
    return description


def _vocabulary(
    space: Space, variant: Variant, commonest: int, store: VectorStore, reporter: Reporter
) -> tuple[list[str], dict[str, torch.Tensor]]:
    """The study's words, and then each view's commonest: knowing words that training never saw is their point."""
    own = variant.data.words
    taken = {
        name: take(name, space.embeddings[name], variant.data, spellings(own), space.seed, reporter, store, commonest)
        for name in variant.views
    }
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
