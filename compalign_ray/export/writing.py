"""Write one trial's best checkpoint, with its words and vectors, as a model that stands alone."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
import safetensors.torch
import torch

from compalign_ray import __version__
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.features.columns import feature_columns
from compalign_ray.corpora.languages import tokeniser_of
from compalign_ray.corpora.rows import text_columns
from compalign_ray.encoders.view import EncoderView
from compalign_ray.export.calibrating import Calibration, calibrate
from compalign_ray.export.card import model_card
from compalign_ray.export.choosing import Choice
from compalign_ray.export.inputs import prepare_again
from compalign_ray.export.refitting import Network, refit_if_wanted
from compalign_ray.export.scoring import RefitScore, score_refit
from compalign_ray.inference.encoders import save_encoders, untrained
from compalign_ray.inference.folder import PRECISIONS, trained_network
from compalign_ray.inference.held_files import write_contents
from compalign_ray.inference.manifest import (
    CARD,
    CUTTING,
    GRAMMAR,
    LABEL_KEYS,
    MEMBERS,
    PARSER,
    READING_KEYS,
    SUBWORDS,
    TEXT_VIEWS,
    VECTORS,
    WEIGHTS,
    WORDS,
)
from compalign_ray.inference.parser import Parser
from compalign_ray.inference.passages import PassageReader
from compalign_ray.inference.seen_rows import write_seen_rows
from compalign_ray.models.own.parts import needed_to_predict
from compalign_ray.models.own.records import OWN_CODE, records_of
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.report.calibration import Answers
from compalign_ray.report.shipping import FoldRun, pooled_dev
from compalign_ray.search.outputs import outputs
from compalign_ray.space.schema import Space
from compalign_ray.store.records import Trial
from compalign_ray.store.vectors import StoredVectors, VectorStore
from compalign_ray.tasks.mixing import Mixing
from compalign_ray.training.learner import model_weights
from compalign_ray.vectors.encoder_words import common_words
from compalign_ray.vectors.sources import spellings
from compalign_ray.vectors.subwords import Subwords
from compalign_ray.vectors.views import take

COMMONEST = 100_000
_LABEL_KEYS = {"label", "label_separator", "labels", "leave_out", "group", "rules"}
_READING_KEYS = {"target", "text", "label", "labels"}
INCOMPLETE = (
    "The study was incomplete, so this model is only the best so far. Run the study to its end, and export it again."
)


def write_model(
    folder: Path, choice: Choice, space: Space, commonest: int, reporter: Reporter, refit: bool | None
) -> dict[str, Any]:
    """Write the model's files into the empty `folder`, and return its description.

    The study's corpus and vector files are read once more. Every file written here becomes part of the export.
    A refitted model has its own test score. Its dev score and its temperature remain the study's.
    """
    snapshot, trial, kind = choice.snapshot, choice.trial, space.task.kind
    runs = [runs[0] for runs in choice.networks]
    studied = [_studied(run, space, reporter) for run in runs]
    refitted = refit_if_wanted(refit, choice.networks, space, reporter)
    scored = score_refit(refitted, choice, kind.mixing) if refitted else None
    parts = []
    encoded_views: dict[str, EncoderView] = {}
    for number, (run, network) in enumerate(zip(runs, refitted.networks if refitted else studied, strict=True)):
        place = folder / MEMBERS / str(number) if trial.members else folder
        variant, store = network.variant, StoredVectors(run.study.files)
        parts.append(_write_network(place, run.trial, network.weights, variant, space, commonest, store, reporter))
        encoded_views |= variant.encoded_views
    description = parts[0]
    calibration = None
    if kind.mixing and kind.predicts_labels:
        calibration = _calibration(choice, kind.mixing, studied[-1].variant, scored)
    if trial.members and kind.mixing:
        description = {
            "params": trial.params,
            "shape": parts[0]["shape"],
            "features": parts[0]["features"],
            "words": max(part["words"] for part in parts),
            "members": parts,
            **choice.mixture(kind.mixing),
        }
    description = {
        "study": snapshot.plan.name,
        "study_complete": snapshot.complete,
        "cell": trial.cell,
        "trial": trial.id,
        "epoch": choice.runs[0].best.epoch,
        **choice.scores(),
        **(scored.described() if scored else {}),
        "labels": snapshot.plan.labels,
        "columns": space.task.columns,
        "header": space.task.has_header,
        LABEL_KEYS: space.task.model_dump(mode="json", include=_LABEL_KEYS),
        "format": space.task.format,
        "language": space.task.language,
        "tokeniser": tokeniser_of(space.task.language),
        "tags": space.task.tags,
        **description,
        **(calibration.described() if calibration else {}),
        **({"refit": refitted.described()} if refitted else {}),
        "encoder_views": save_encoders(folder, encoded_views, weights=True),
        "exported_by": __version__,
    }
    if not space.task.reader.annotated:
        _write_seen_rows(folder, space)
    if kind.tagging:
        description[READING_KEYS] = space.task.model_dump(mode="json", include=_READING_KEYS, exclude_defaults=True)
        reader = PassageReader.learn(studied[0].variant.data.sentences("train"), description["tokeniser"])
        (folder / CUTTING).write_bytes(reader.dump())
    notes = snapshot.plan.notes if snapshot.complete else [INCOMPLETE, *snapshot.plan.notes]
    (folder / CARD).write_bytes(model_card(description, notes, calibration).encode(errors="replace"))
    return description


def _write_seen_rows(folder: Path, space: Space) -> None:
    """Dev counts as seen, since the model was chosen on it. Under folds, every row is train or dev in some fold.

    So do the rows of classes that were left out. All of them would be scored otherwise, and only a tenth of the rest.
    """
    splits = load_corpus(space.task, space.seed, SILENT).splits
    names = text_columns(splits["train"]), feature_columns(splits["train"])
    seen = [rows for name, rows in splits.items() if name != "test" or space.task.fold]
    if space.task.kind.has_classes and "min_class_size" in space.task.reader.keys:
        rows = space.task.reader.read(space.task, space.seed, SILENT)[0]
        classes = pa.chunked_array([part for each in splits.values() for part in each["label"].chunks]).unique()
        seen.append(rows.filter((pc.field("split") == "train") & ~pc.field("label").isin(classes)))
    texts, features = ([[cell for rows in seen for cell in rows[name].to_pylist()] for name in each] for each in names)
    write_seen_rows(folder, texts, features)


def _studied(run: FoldRun, space: Space, reporter: Reporter) -> Network:
    """Return a run's weights with its fold's data, which are checked against the study's record of them."""
    described = run.study.description() or {}
    task = space.task.model_copy(update={"fold": described["space"]["task"].get("fold")})
    fold = space.model_copy(update={"task": task})
    variant = prepare_again(fold, run.trial, described, StoredVectors(run.study.files), reporter)
    return Network(variant, model_weights(run.checkpoint()))


def _calibration(choice: Choice, mixing: Mixing, variant: Variant, scored: RefitScore | None) -> Calibration:
    """Under folds no test split can judge the temperature, since each has rows that are dev in another fold."""
    run = choice.runs[0]
    if choice.is_pooled and (dev := pooled_dev(choice.runs)):
        return calibrate(mixing, dev, None)
    arrays = outputs(run.trial, run.study.trial(run.trial), run.history, variant)
    test = Answers.of(arrays) if "label" in arrays else None
    return calibrate(mixing, Answers.held_out([arrays]), scored.answers if scored else test)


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
    words, vectors, subwords = _vocabulary(space, variant, commonest, store, reporter)
    description = {
        "params": trial.params,
        "shape": variant.shape.stored(),
        "features": variant.coder.stored(),
        "words": len(words),
        "own_parser": bool(space.task.parser and Recipe(trial.params).entry.trees),
        OWN_CODE: records_of(needed_to_predict(trial.params)),
        "text_views": {name: space.embeddings[name].text_kind for name in variant.text_views},
        "subword_views": list(subwords),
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
    for name, of_view in subwords.items():
        of_view.save(folder / SUBWORDS / f"{name}.npz")
    return description


def _vocabulary(
    space: Space, variant: Variant, commonest: int, store: VectorStore, reporter: Reporter
) -> tuple[list[str], dict[str, torch.Tensor], dict[str, Subwords]]:
    """Return the words, their vectors, and the subwords of the views that have any.

    The study's words come first, and then each view's commonest, which training may never have seen. If `commonest`
    is 0, no other word gets a vector, and so there are no subwords.
    """
    studied = variant.data.words
    taken = {}
    for name in variant.views:
        if name in variant.encoder_views:
            taken[name] = common_words(variant.encoder_views[name], commonest, reporter)
        else:
            spec = space.embeddings[name]
            taken[name] = take(name, spec, variant.data, spellings(studied), space.seed, reporter, store, commonest)
    words = list(dict.fromkeys([*studied, *(word for source in taken.values() for word in source.vectors)]))
    tensors = {}
    subwords = {}
    for name, source in taken.items():
        matrix = replace(source, subwords=None).lookup(words)
        if source.buckets and commonest:
            subwords[name] = Subwords(source.buckets, np.asarray(matrix.any(1)), len(studied))
        matrix[: len(studied)] = variant.views[name].matrix
        ids = np.flatnonzero(matrix.any(1))
        for (precision, dtype), part in zip(
            PRECISIONS.items(), np.split(ids, [(ids < len(studied)).sum()]), strict=True
        ):
            tensors[f"{name}/{precision}"] = torch.from_numpy(matrix[part]).to(dtype)
            tensors[f"{name}/{precision}/ids"] = torch.from_numpy(part.astype(np.int32))
    return words, tensors, subwords
