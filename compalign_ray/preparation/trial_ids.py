"""Give each trial its id, and describe the study."""

import importlib.metadata
import platform
import time
from functools import cache
from typing import Any

from compalign_ray import __version__
from compalign_ray.corpora.tokens import tokenising
from compalign_ray.identity import digest, view_names
from compalign_ray.models.noise_scales import with_scales_inside
from compalign_ray.models.own.parts import needed_to_train, own_parts
from compalign_ray.models.own.records import OWN_CODE, records_in, records_of
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Parameter, Params
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.preparation.variant import FEATURES, FOLDS, RAW
from compalign_ray.space.cell_draft import CellDraft
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.parameters import declared
from compalign_ray.store.records import Cell, PlanRecord, Trial
from compalign_ray.tasks.examples import LABEL_NAMES, UNLABELLED
from compalign_ray.tasks.needs import reads_unlabelled, structure_of
from compalign_ray.training.setup import LEARNERS

GENERATED_NOTE = "The data are generated, so these scores say nothing about real text."
_PACKAGES = ("ray", "torch", "numpy", "numba", "spacy", "gensim", "pyarrow", "scikit-learn", "transformers")


class TrialIds:
    """An id hashes what changes a trial's numbers: no path, resource, package version, epoch budget or test data."""

    def __init__(self, expansion: Expansion, prepared: Prepared) -> None:
        self.space = expansion.space
        self.hashes = {preprocess: variant.search_hashes() for preprocess, variant in prepared.variants.items()}
        self.parameters = cache(lambda model: declared(model, self.space.task))
        self.own_code = records_of(expansion.own_code)

    def trial(self, cell: CellDraft, params: dict[str, Any]) -> Trial:
        recipe = Recipe(params)
        declared = self._declared(params)
        # A grid value that only some of the cell's trials have is in the ids of them all.
        named = with_scales_inside(cell.values | params, recipe.entry.parameters())
        hashed = {
            name: value for name, value in named.items() if name not in declared or value not in declared[name].unhashed
        }
        own_inputs = _inputs_beside_views(recipe) + ([FEATURES] if self.space.task.features else [])
        inputs = self._inputs(recipe, [] if recipe.tuned_encoders else view_names(named)) + own_inputs
        content = [self.hashes[params["preprocess"]].get(key) for key in inputs]
        return Trial(
            digest(hashed, self.space.seed, self._code(recipe), content)[:16],
            cell.name,
            params,
            self.space.seed,
            last_epoch=LEARNERS[recipe.entry.learner].last_epoch(recipe),
            deterministic=recipe.entry.deterministic,
            inputs=own_inputs,
        )

    def _declared(self, params: Params) -> dict[str, Parameter]:
        of_parts = {name: parameter for part in own_parts(params) for name, parameter in part.parameters().items()}
        return self.parameters(params["model"]) | of_parts

    def _inputs(self, recipe: Recipe, views: list[str]) -> list[str]:
        inputs = ["train", "dev", *(f"view {name}" for name in views)]
        if self.space.task.unlabelled and reads_unlabelled(recipe):
            inputs += [UNLABELLED, *(f"{UNLABELLED} view {name}" for name in views)]
        if structure := structure_of(recipe):
            inputs.append(str(structure))
        if recipe.entry.inputs.label_names:
            inputs.append(LABEL_NAMES)
        if LEARNERS[recipe.entry.learner].cross_validates and FOLDS in self.hashes[recipe.params["preprocess"]]:
            inputs.append(FOLDS)
        return inputs

    def _code(self, recipe: Recipe) -> list[Any]:
        code = [recipe.entry.revision, tokenising.REVISION, self.space.task.metric]
        learner = LEARNERS[recipe.entry.learner]
        if learner.revision > 1:
            code.append(f"learner {learner.revision}")
        for name, parameter in self._declared(recipe.params).items():
            if parameter.revision > 1 and recipe.params.get(name) is not None:
                code.append(f"{name} {parameter.revision}")
        code += [self.own_code[name]["digest"] for name in needed_to_train(recipe.params)]
        code += [f"{part.KEY} {part.revision}" for part in own_parts(recipe.params)]
        return code


def _inputs_beside_views(recipe: Recipe) -> list[str]:
    inputs = [f"encoder {name}" for name in recipe.tuned_encoders]
    if recipe.entry.inputs.raw_text:
        inputs.append(RAW)
    return inputs


def make_plan(expansion: Expansion, prepared: Prepared) -> PlanRecord:
    """Return the space's cells with their trials, each under its id."""
    space = expansion.space
    ids = TrialIds(expansion, prepared)
    notes = [*prepared.corpus.notes, *expansion.notes]
    if space.task.reader.generated(space.task):
        notes.insert(0, GENERATED_NOTE)
    return PlanRecord(
        name=space.title,
        grid=list(space.grid),
        cells=[
            Cell(
                cell.name,
                cell.values,
                [ids.trial(cell, params) for params in cell.trials],
                expansion.reference_of(cell),
                {name: distribution.written() for name, distribution in cell.ranges.items()},
            )
            for cell in expansion.cells
        ],
        max_epochs=space.asha.max_epochs,
        rungs=space.asha.rungs(),
        reduction_factor=space.asha.reduction_factor,
        audit=space.asha.audit,
        seeds=space.confirm.seeds,
        metric=space.task.metric,
        labels=prepared.corpus.labels,
        test_hashes=prepared.test_hashes(),
        notes=notes,
        growing=space.grows or space.confirm.ensemble or space.confirm.student,
        budget=space.budget,
    )


def describe(expansion: Expansion, prepared: Prepared, before: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the contents of `study.json`. `before` is what the study's last run left there."""
    variants = prepared.variants.items()
    return {
        "space": expansion.space.resolved(),
        "started_at": time.time(),
        "inputs": {key: {**v.search_hashes(), "test": v.data.content_hash("test")} for key, v in variants},
        "examples": {name: len(rows) for name, rows in prepared.corpus.splits.items()},
        "coverage": {key: {name: view.coverage for name, view in v.views.items()} for key, v in variants},
        "encoders": prepared.sources.record,
        "precision": prepared.sources.precision,
        OWN_CODE: records_in(before) | records_of(expansion.own_code),
        "versions": {
            "compalign-ray": __version__,
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in _PACKAGES},
        },
    }


def changed_inputs(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Name the splits and views whose content is not what the last run had."""
    changed = [
        name
        for preprocess, hashes in now["inputs"].items()
        for name, content in hashes.items()
        if before["inputs"].get(preprocess, {}).get(name, content) != content
    ]
    # Other words give a view other rows, though its file is the same.
    texts_changed = {"train", "dev", UNLABELLED} & set(changed)
    return [
        name for name in dict.fromkeys(changed) if not texts_changed or name in ("train", "dev", "test", UNLABELLED)
    ]
