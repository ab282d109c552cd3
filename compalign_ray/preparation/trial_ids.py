"""Give each trial its id, and describe the study."""

import importlib.metadata
import platform
import time
from functools import cache
from typing import Any

from compalign_ray import __version__
from compalign_ray.corpora.tokens import tokenising
from compalign_ray.identity import digest, view_names
from compalign_ray.inputs import demo
from compalign_ray.models.catalogue import find_model
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.parameters import declared
from compalign_ray.store.records import Cell, PlanRecord, Trial
from compalign_ray.training.examples import UNLABELLED
from compalign_ray.training.setup import reads_unlabelled, structure_of

GENERATED_NOTE = "The data are generated, so these scores say nothing about real text."
_PACKAGES = ("ray", "torch", "numpy", "numba", "spacy", "gensim", "pyarrow")


def make_plan(expansion: Expansion, prepared: Prepared) -> PlanRecord:
    space = expansion.space
    hashes = {preprocess: variant.search_hashes() for preprocess, variant in prepared.variants.items()}
    parameters = cache(lambda model: declared(model, space.task))

    def trial(cell: str, params: dict[str, Any]) -> Trial:
        # No path, resource, package version, epoch budget or test data goes into an id.
        inputs = ["train", "dev", *(f"view {name}" for name in view_names(params))]
        if space.task.unlabelled and reads_unlabelled(params):
            inputs += [UNLABELLED, *(f"{UNLABELLED} view {name}" for name in view_names(params))]
        if structure := structure_of(params):
            inputs.append(str(structure))
        own = parameters(params["model"])
        hashed = {name: value for name, value in params.items() if name not in own or value not in own[name].unhashed}
        content = [hashes[params["preprocess"]].get(key) for key in inputs]
        code = [find_model(params["model"]).revision, tokenising.REVISION, space.task.metric]
        return Trial(digest(hashed, space.seed, code, content)[:16], cell, params, space.seed)

    generated = (space.task.train or "").startswith(demo.PREFIX) or space.task.format == "natural-logic"
    return PlanRecord(
        name=space.name,
        grid=list(space.grid),
        cells=[
            Cell(c.name, c.values, [trial(c.name, params) for params in c.trials], expansion.reference_of(c))
            for c in expansion.cells
        ],
        max_epochs=space.asha.max_epochs,
        rungs=space.asha.rungs(),
        reduction_factor=space.asha.reduction_factor,
        audit=space.asha.audit,
        seeds=space.confirm.seeds,
        metric=space.task.metric,
        labels=prepared.corpus.labels,
        test_hashes=prepared.test_hashes(),
        notes=[*[GENERATED_NOTE] * generated, *prepared.corpus.notes, *expansion.notes],
    )


def describe(expansion: Expansion, prepared: Prepared) -> dict[str, Any]:
    """The contents of `study.json`."""
    variants = prepared.variants.items()
    return {
        "space": expansion.space.resolved(),
        "started_at": time.time(),
        "inputs": {key: {**v.search_hashes(), "test": v.data.content_hash("test")} for key, v in variants},
        "examples": {name: len(rows) for name, rows in prepared.corpus.splits.items()},
        "coverage": {key: {name: view.coverage for name, view in v.views.items()} for key, v in variants},
        "versions": {
            "compalign-ray": __version__,
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in _PACKAGES},
        },
    }


def changed_inputs(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The splits and views whose content is not what the last run had."""
    changed = [
        name
        for preprocess, hashes in now["inputs"].items()
        for name, content in hashes.items()
        if before["inputs"].get(preprocess, {}).get(name, content) != content
    ]
    # Other words give a view other rows, though its file is the same.
    texts_changed = {"train", "dev", UNLABELLED} & set(changed)
    return [name for name in dict.fromkeys(changed) if not (texts_changed and ("view " in name or "trees " in name))]
