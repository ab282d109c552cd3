"""Learners of every network over made-up arrays, on any device."""

from dataclasses import replace

import numpy as np
import torch

from compalign_ray.corpora.tokens.structures import balanced
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.models.pieces import Pieces
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.shards import Shards
from compalign_ray.models.trees.forest import CATEGORIES, NONE, Forest
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.tasks.examples import UNLABELLED, Examples
from compalign_ray.tasks.needs import structure_of
from compalign_ray.training.setup import build_learner
from tests.models.small import MATRICES, PARAMS, SHAPE, WORDS
from tests.treebanks import treebank_space

CPU = torch.device("cpu")
CLASSIFIERS = [name for name, entry in CATALOGUE.items() if entry.output == "logits" and entry.learner == "trainer"]
PARSERS = {"transition-parser": "conllu", "scored-tree-parser": "brackets", "cvg": "brackets", "cvg-tied": "brackets"}
COUNT = 11


def _examples(rng, params, kind, sides, longest):
    lengths = rng.integers(2, longest + 1, (COUNT, sides))
    flat = lengths.ravel()
    labels = {
        "multi-label": rng.random((COUNT, 3)) < 0.4,
        "regression": rng.normal(size=COUNT),
        "score": rng.uniform(1, 3, COUNT),
    }.get(kind, rng.choice(3, COUNT, p=[0.6, 0.3, 0.1]))
    forest = Forest.of(flat, 2 * flat - 1, np.concatenate([balanced(length) for length in flat]))
    forest = replace(forest, categories=forest.firsts % CATEGORIES, labels=rng.integers(NONE, 3, len(forest.parents)))
    return Examples(
        rng.integers(WORDS, size=flat.sum()),
        lengths,
        labels,
        roles=rng.integers(4, size=flat.sum()).astype(np.int8) if kind == "relation" else None,
        forests={structure_of(Recipe(params)): forest},
        text_views={"T": rng.normal(size=(len(flat), 3)).astype(np.float32)},
        token_views={"K": Shards([rng.normal(size=(flat.sum(), 7)).astype(np.float16)])},
        features=rng.random((COUNT, params["features"])).astype(np.float16) if "features" in params else None,
        pieces={"E": Pieces(rng.integers(5, 20, flat.sum(), np.int32), None, lengths.sum(1, np.int32))},
    )


def classifier(name, device=CPU, kind="label", *, unlabelled=False, encoder=None, longest=11, **changes):
    """Among the views, T is one of whole texts, K one of tokens in context, L is learned, and E is `encoder`.

    Among the `changes`, `features` is the width of a table's features.
    """
    params = {**PARAMS, "model": name, "batch_size": 8, "trees": "balanced", "phrases": False, **changes}
    if encoder:
        params["views"] = "E"
    elif Recipe(params).entry.inputs.whole_texts:
        params["views"] = "T"
    rng = np.random.default_rng(0)
    paired = "pairing" in params
    splits = {split: _examples(rng, params, kind, 1 + paired, longest) for split in ("train", "dev")}
    if unlabelled:
        splits[UNLABELLED] = _examples(rng, params, kind, 1, longest)
    shape = replace(SHAPE, kind=kind, paired=paired, token_widths={"K": 7}, classes=1 if kind == "regression" else 3)
    shape = replace(shape, feature_width=params.get("features", 0))
    if kind == "multi-label":
        shape = replace(shape, metric="micro-f1")
    matrices = {view: rows.to(device) for view, rows in MATRICES.items()}
    return build_learner(params, 0, shape, splits, matrices, device, {"E": encoder})


def parser(name, folder, device=CPU, *changes):
    fixed = ("task.limit.train=11", "fixed.batch_size=8", "fixed.input_dropout=0", "fixed.dropout=0")
    space = treebank_space(folder, PARSERS[name], f"grid.model=[{name}]", *fixed, *changes)
    variant = prepare(space, SILENT).variants["given"]
    return build_learner(space.cells[0].trials[0], 0, variant.shape, variant.data.splits, {}, device)


def train(learner, epochs=2):
    results = [learner.advance(epoch) for epoch in range(1, epochs + 1)]
    return [(result.measures, result.dev.loss) for result in results]


def take_turns(turns):
    """Do each lane's work a step at a time, as a pack does, and return the results."""
    results = {}
    while len(results) < len(turns):
        for lane in [lane for lane in turns if lane not in results]:
            with lane.entered():
                try:
                    next(turns[lane])
                except StopIteration as end:
                    results[lane] = end.value
    return list(results.values())
