"""What a file of vectors holds, for `inspect vectors`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats

from compalign_ray.errors import InputError
from compalign_ray.inference.folder import ExportedModel
from compalign_ray.inference.manifest import DESCRIPTION
from compalign_ray.inputs.downloads import VECTORS
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.batch import Texts
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.parsers.base import NeuralParser
from compalign_ray.progress import Reporter
from compalign_ray.space.view_spec import ViewSpec
from compalign_ray.vectors.similarities import Pair, read_similarities
from compalign_ray.vectors.sources import Taken, from_file, from_spacy, spellings
from compalign_ray.vectors.views import locate

NEIGHBOURHOOD = 100_000
"""Neighbours are sought among this many of the first, and so mostly commonest, words."""


@torch.no_grad()
def _fused(folder: Path, wanted: set[str], first: int) -> Taken:
    model = ExportedModel(folder)
    network = model.network
    if not isinstance(network, Classifier | NeuralParser) or model.shape.token_widths:
        raise InputError(f"{model.params['model']} makes no single vector of a word, so it has no space to inspect.")
    words = [word for word, number in model.ids.items() if word and (number < first or word in wanted)]
    ids = np.array([model.ids[word] for word in words], np.int64)
    views = network.views(Texts.of(ids, np.array([len(ids)]), torch.device("cpu")))
    known = torch.cat(views, dim=1).any(1).tolist()
    fused = network.fusion(views).numpy()
    return Taken(len(model.ids), fused.shape[1], {w: v for w, v, k in zip(words, fused, known, strict=True) if k})


def _take(source: str, wanted: set[str], first: int, pickle: bool, reporter: Reporter) -> Taken:
    import spacy.util

    if source.isidentifier() and not os.path.exists(source) and spacy.util.is_package(source):
        return from_spacy(source, wanted, first)
    spec = ViewSpec(catalogue=source) if source in VECTORS else ViewSpec(path=source)
    path = Path(str(locate(spec, reporter)))
    if os.path.isfile(path / DESCRIPTION):
        return _fused(path, wanted, first)
    if os.path.isfile(path / "config.cfg"):
        return from_spacy(str(path), wanted, first)
    return from_file(path, wanted, reporter, first=first, pickle=pickle)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-30)


def describe_vectors(
    source: str, word: str | None, benchmarks: Sequence[str], reporter: Reporter, *, pickle: bool = False
) -> dict[str, Any]:
    """Describe `source`, which is a vector file, a catalogue name, a spaCy pipeline or an exported model."""
    pairs = {Path(place).name: read_similarities(fetch(place, reporter), place) for place in benchmarks}
    wanted = spellings([word or "", *(each for rows in pairs.values() for row in rows for each in row[:2])])
    taken = _take(source, wanted, NEIGHBOURHOOD if word else 10, pickle, reporter)
    answer: dict[str, Any] = {"words": taken.size, "dim": taken.dim, "first": list(taken.vectors)[:10]}
    if word:
        (vector,) = taken.lookup([word])
        if not vector.any() and word not in taken.vectors:
            raise InputError(f"{source} has no vector for {word!r}. Try another word.")
        others = [other for other in taken.vectors if other != word]
        cosines = _unit(taken.lookup(others)) @ _unit(vector)
        answer["vector"] = vector.tolist()
        answer["neighbours"] = {others[i]: float(cosines[i]) for i in np.argsort(-cosines)[:10]}
    if pairs:
        answer["similarity"] = {name: _score(taken, rows) for name, rows in pairs.items()}
    return answer


def _score(taken: Taken, pairs: list[Pair]) -> dict[str, Any]:
    """Correlate the cosines with the scores, over the pairs in which both words have a vector."""
    first = _unit(taken.lookup([pair[0] for pair in pairs]))
    second = _unit(taken.lookup([pair[1] for pair in pairs]))
    known = first.any(1) & second.any(1)
    cosines = (first * second).sum(1)[known]
    scores = np.array([pair[2] for pair in pairs])[known]
    rho = float(stats.spearmanr(cosines, scores).statistic) if len(scores) > 2 else math.nan
    return {"spearman": None if math.isnan(rho) else rho, "pairs": len(pairs), "covered": len(scores)}
