"""What a corpus holds, for `inspect data`."""

from collections import Counter
from typing import Any

import numpy as np

from compalign_ray import bio
from compalign_ray.corpora.features.columns import feature_cells
from compalign_ray.corpora.features.fitting import FeatureCells, outcomes_of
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
        "tagged": _tagged(prepared),
        "features": _features(prepared),
        "overlap": corpus.overlap(),
        "views": views,
        "notes": corpus.notes,
    }


def _features(prepared: Prepared) -> dict[str, dict[str, Any]]:
    """Say how each feature is read, and how much it alone says about the label, all in train."""
    variant = next(iter(prepared.variants.values()))
    train = prepared.corpus.splits["train"]
    described = {}
    for code, given in zip(variant.coder.columns, feature_cells(train).values(), strict=True):
        cells = FeatureCells.read(given)
        described[code.name] = {
            "kind": "categories" if code.style is None else "codes" if code.has_codes else "numbers",
            "empty": cells.categories.count("") / len(given),
            "values": len(set(cells.categories) - {""}),
            "range": {"min": code.knots[0], "max": code.knots[-1], "median": code.median} if code.style else None,
            "categories": list(filter(None, code.categories)),
            "explains": cells.share(outcomes_of(train, variant.task.kind)),
        }
    return described


def _tagged(prepared: Prepared) -> dict[str, dict[str, Any]]:
    """Count each split's tagged tokens and spans, with the shares that are new, on which taggers differ most."""
    variant = next(iter(prepared.variants.values()))
    tagging = variant.task.kind.tagging
    described = {}
    for name in prepared.corpus.splits if tagging else ():
        examples = variant.data.splits[name]
        is_new = examples.tokens >= variant.data.known["train"]
        described[name] = {"tokens": len(is_new), "new_tokens": float(is_new.mean()), "spans": None, "new_spans": None}
        if tagging and tagging.spans:
            starts, stops, _ = bio.spans_of(examples.framed.tags)
            before = np.append(0, np.cumsum(is_new[examples.framed.row_tokens]))
            new_spans = int((before[stops] > before[starts]).sum())
            described[name] |= {"spans": len(starts), "new_spans": new_spans / max(len(starts), 1)}
    return described


def _training_labels(prepared: Prepared) -> Counter[str]:
    """Count the labels of the training examples, or of a treebank's words or phrases."""
    train = prepared.corpus.splits["train"]
    if "names" in train.column_names:
        return Counter(train["names"].combine_chunks().flatten().to_pylist())
    kind = KINDS[next(iter(prepared.variants.values())).shape.kind]
    return kind.tally(train["label"].to_pylist())
