"""Small models and batches."""

from dataclasses import replace

import numpy as np
import torch

from compalign_ray.corpora.tokens.structures import balanced
from compalign_ray.models.batch import Batch, Texts
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.models.trees.forest import CATEGORIES, Forest
from compalign_ray.models.trees.levels import Levels
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.setup import build_model

THESIS_MODELS = [
    "lstm-classify",
    "align-embed-shared",
    "align-embed-separate",
    "align-attention-shared",
    "align-attention-separate",
]
WORDS = 30
_generator = torch.Generator().manual_seed(0)
MATRICES = {name: torch.randn(WORDS, width, generator=_generator) for name, width in zip("ABC", (6, 9, 4), strict=True)}
SHAPE = Shape(3, "accuracy", 20, dict.fromkeys(MATRICES, 2.0), {"L": 5}, np.arange(WORDS), {"T": 3})
PARAMS = {
    "views": "A+B+C",
    "normalize": False,
    "hidden": 5,
    "layers": 1,
    "latent": 7,
    "attention_heads": 2,
    "attention": "softmax",
    "readout": "full",
    "adversary": "confusion",
    "discriminator_layers": 1,
    "dropout": 0.0,
    "input_dropout": 0.0,
}


def small_model(name, **changes):
    torch.manual_seed(1)
    params = {**PARAMS, "model": name, **changes}
    if CATALOGUE[name].inputs.whole_texts:
        params["views"] = "T"
    shape = replace(SHAPE, paired="pairing" in params)
    return build_model(params, shape, MATRICES, lambda: batch_of(random_texts([9] * 40)).texts), params


def random_texts(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(WORDS, size=length) for length in lengths]


def batch_of(texts, labels=None):
    lengths = np.array([len(text) for text in texts])
    packed = Texts.of(np.concatenate(texts), lengths, torch.device("cpu"))
    return Batch(packed, torch.arange(len(texts)) % 3 if labels is None else labels)


def batch_for(name, texts):
    """With the trees or the text-level view that the model needs."""
    batch = batch_of(texts)
    if CATALOGUE[name].inputs.whole_texts:
        return replace(batch, text_vectors=torch.stack([MATRICES["A"][text, :3].mean(0) for text in texts]))
    lengths = batch.texts.lengths
    forest = Forest.of(lengths, 2 * lengths - 1, np.concatenate([balanced(length) for length in lengths]))
    trees = Levels.of(replace(forest, categories=forest.firsts % CATEGORIES))
    return replace(batch, texts=replace(batch.texts, trees=trees))
