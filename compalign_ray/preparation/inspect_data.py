"""What a corpus holds, for `inspect data`."""

from collections import Counter
from typing import Any

import numpy as np

from compalign_ray.preparation.prepare import Prepared


def describe_data(prepared: Prepared) -> dict[str, Any]:
    corpus, lengths, views = prepared.corpus, {}, {}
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
    train = corpus.splits["train"]
    labels = (
        train["names"].combine_chunks().flatten() if "names" in train.column_names else train["label"]
    ).to_pylist()
    if any(variant.shape.graded for variant in prepared.variants.values()):
        labels = [str(int(float(score) + 0.5)) for score in labels]
    return {
        "examples": {name: len(rows) for name, rows in corpus.splits.items()},
        "labels": dict(Counter(labels).most_common()),
        "lengths": lengths,
        "overlap": corpus.overlap(),
        "views": views,
        "notes": corpus.notes,
    }
