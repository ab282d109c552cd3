"""What a corpus holds, for `inspect data`."""

from collections import Counter
from typing import Any

import numpy as np

from compalign_ray.preparation.prepare import Prepared
from compalign_ray.tasks.kinds import KINDS


def describe_data(prepared: Prepared) -> dict[str, Any]:
    corpus = prepared.corpus
    lengths = {}
    views = {}
    for preprocess, variant in prepared.variants.items():
        tokens = np.percentile(variant.data.splits["train"].lengths, [50, 95, 100]).round().astype(int).tolist()
        lengths[preprocess] = dict(zip(("median", "p95", "max"), tokens, strict=True))
        for name, view in variant.views.items():
            views[name if preprocess == "plain" else f"{name} ({preprocess})"] = {
                "dim": view.matrix.shape[1],
                "coverage": view.coverage,
                "median_norm": view.median_norm,
                "missing": dict(view.missing),
            }
        for name, encoded in variant.encoded_views.items():
            views[name] = {"dim": encoded.width, "coverage": 1.0, "median_norm": None, "missing": {}}
    return {
        "examples": {name: len(rows) for name, rows in corpus.splits.items()},
        "labels": dict(_training_labels(prepared).most_common()),
        "lengths": lengths,
        "overlap": corpus.overlap(),
        "views": views,
        "notes": corpus.notes,
    }


def _training_labels(prepared: Prepared) -> Counter[str]:
    """Count the labels of the training examples, or of a treebank's words or phrases."""
    train = prepared.corpus.splits["train"]
    if "names" in train.column_names:
        return Counter(train["names"].combine_chunks().flatten().to_pylist())
    kind = KINDS[next(iter(prepared.variants.values())).shape.kind]
    return kind.tally(train["label"].to_pylist())
