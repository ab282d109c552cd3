"""What a file of vectors holds, for `inspect vectors`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.errors import InputError
from compalign_ray.inference.folder import DESCRIPTION, ExportedModel
from compalign_ray.inputs.archives import explained
from compalign_ray.inputs.downloads import VECTORS
from compalign_ray.models.batch import Texts
from compalign_ray.models.classifier import Classifier
from compalign_ray.models.parsers.base import NeuralParser
from compalign_ray.progress import Reporter
from compalign_ray.space.schema import ViewSpec
from compalign_ray.vectors.sources import Taken, from_file, from_spacy, spellings
from compalign_ray.vectors.views import locate

NEIGHBOURHOOD = 100_000
"""Neighbours are sought among this many of the first, and so mostly commonest, words."""


def read_similarities(path: Path) -> list[tuple[str, str, float]]:
    """SimLex-999 or SimVerb-3500: two words, a tag and a score, with tabs between and perhaps a header."""
    pairs = []
    with explained(path), path.open("rb") as stream:
        for number, line in enumerate(text_lines(stream, str(path), "utf-8"), start=1):
            fields = line.split("\t")
            try:
                pairs += [(fields[0], fields[1], float(fields[3]))] if line.strip() else []
            except (IndexError, ValueError):
                if number > 1:
                    raise InputError(
                        f"{path}, line {number}: give two words, a tag and a score, with tabs between."
                    ) from None
    return pairs


@torch.no_grad()
def _fused(folder: Path, wanted: set[str], first: int) -> Taken:
    model = ExportedModel(folder)
    if not isinstance(network := model.network, Classifier | NeuralParser):
        raise InputError(f"{model.params['model']} makes no single vector of a word, so it has no space to inspect.")
    words = [word for word, number in model.ids.items() if word and (number < first or word in wanted)]
    ids = np.array([model.ids[word] for word in words], np.int64)
    views = network.views(Texts.of(ids, np.array([len(ids)]), torch.device("cpu")))
    known, fused = torch.cat(views, dim=1).any(1).tolist(), network.fusion(views).numpy()
    return Taken(len(model.ids), fused.shape[1], {w: v for w, v, k in zip(words, fused, known, strict=True) if k})


def _take(source: str, wanted: set[str], first: int, pickle: bool, reporter: Reporter) -> Taken:
    import spacy.util

    if (Path(source) / DESCRIPTION).is_file():
        return _fused(Path(source), wanted, first)
    if (Path(source) / "config.cfg").is_file() or (
        source.isidentifier() and not Path(source).exists() and spacy.util.is_package(source)
    ):
        return from_spacy(source, wanted, first)
    spec = ViewSpec(catalogue=source) if source in VECTORS else ViewSpec(path=source)
    return from_file(Path(str(locate(spec, reporter))), wanted, reporter, first=first, pickle=pickle)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-30)


def describe_vectors(
    source: str, word: str | None, benchmarks: Sequence[Path], reporter: Reporter, *, pickle: bool = False
) -> dict[str, Any]:
    """`source` is a vector file, a catalogue name, a spaCy pipeline or an exported model."""
    pairs = {path.name: read_similarities(path) for path in benchmarks}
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
    for name, rows in pairs.items():
        first, second = _unit(taken.lookup([row[0] for row in rows])), _unit(taken.lookup([row[1] for row in rows]))
        known = first.any(1) & second.any(1)
        scores = np.array([row[2] for row in rows])[known]
        rho = float(stats.spearmanr((first * second).sum(1)[known], scores).statistic) if len(scores) > 2 else math.nan
        result = {"spearman": None if math.isnan(rho) else rho, "pairs": len(rows), "covered": int(known.sum())}
        answer.setdefault("similarity", {})[name] = result
    return answer
