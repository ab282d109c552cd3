"""A search's data in Ray's object store, and how a worker builds trials from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import ray
import torch

from compalign_ray.encoders.view import EncoderView
from compalign_ray.errors import StoreError
from compalign_ray.identity import digest
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.shards import Shards
from compalign_ray.models.views import share
from compalign_ray.preparation.costs import InputCosts
from compalign_ray.preparation.variant import Variant
from compalign_ray.search.executor import Search
from compalign_ray.search.on_ray.shipment import Shipment
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.store.location import PATIENT, is_s3, open_files
from compalign_ray.store.records import Trial
from compalign_ray.store.study import Study
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.learner import Learner
from compalign_ray.training.setup import build_learner

Put = Callable[[np.ndarray], Any]
"""Puts a matrix into the object store, and returns its reference."""


def put_once() -> Put:
    """Return a `Put` that stores equal matrices once, such as the encodings that folds have in common."""
    references: dict[str, Any] = {}

    def put(matrix: np.ndarray) -> Any:
        key = digest(matrix)
        if key not in references:
            references[key] = ray.put(matrix)
        return references[key]

    return put


@dataclass(frozen=True)
class SharedVariant:
    """A `Variant` in the object store."""

    shape: Shape
    splits: dict[str, Any]
    """A reference to each split, without its token views."""
    shards: dict[tuple[str, str], list[Any]]
    """References to the shards of each split and token view."""
    matrices: dict[str, Any]
    """A reference to each view of words."""
    tuned_views: dict[str, EncoderView]
    costs: InputCosts

    @classmethod
    def of(cls, variant: Variant, put: Put) -> Self:
        splits = variant.data.splits
        return cls(
            variant.shape,
            {split: ray.put(replace(examples, token_views={})) for split, examples in splits.items()},
            {
                (split, name): [put(part) for part in view.parts]
                for split, examples in splits.items()
                for name, view in examples.token_views.items()
            },
            {name: put(view.matrix) for name, view in variant.views.items()},
            variant.tuned_views,
            InputCosts.of(variant),
        )


@dataclass(frozen=True)
class SharedSearch:
    """What every trial of a search has in common. A reference costs nothing until it is fetched."""

    out: str
    token: str
    max_epochs: int
    rungs: set[int]
    variants: dict[str, SharedVariant]

    @classmethod
    def of(cls, search: Search, put: Put) -> Self:
        ledger = search.ledger
        variants = {name: SharedVariant.of(variant, put) for name, variant in search.prepared.variants.items()}
        return cls(ledger.study.files.location, ledger.study.token, ledger.max_epochs, ledger.rungs.epochs, variants)

    def context(self, shipment: Shipment) -> TrialContext:
        costs = {name: variant.costs for name, variant in self.variants.items()}
        return TrialContext(
            cache(self._join), self.max_epochs, self.rungs, _LearnerFactory(self.variants, shipment), costs
        )

    def _join(self) -> Study:
        study = Study(open_files(self.out, PATIENT))
        if study.driver_token() != self.token:
            advice = "Give every node the same S3 endpoint."
            if not is_s3(self.out):
                advice = "On a cluster, use --out s3://… or a folder that every node shares."
            raise StoreError(f"{self.out} is not what the driver sees there. {advice}")
        study.join(self.token)
        return study


class _LearnerFactory:
    """Keeps what it has fetched from trial to trial: on a CPU the object store's own memory, on a GPU one copy."""

    def __init__(self, variants: dict[str, SharedVariant], shipment: Shipment) -> None:
        self.variants = variants
        self.shipment = shipment
        self.matrices: dict[tuple[str, str, torch.device], torch.Tensor] = {}
        self.token_views: dict[tuple[str, str, str], Shards] = {}

    def __call__(self, trial: Trial, device: torch.device) -> Learner:
        recipe = Recipe(trial.params)
        preprocess = trial.params["preprocess"]
        variant = self.variants[preprocess]
        wanted = [split for split in variant.splits if split != "test" or trial.stage == "confirm"]
        splits = {split: self._split(preprocess, split, recipe.frozen_views) for split in wanted}
        matrices = {name: self._matrix(preprocess, name, device) for name in variant.matrices.keys() & recipe.views}
        encoders = {name: self.shipment.here(variant.tuned_views[name]).network for name in recipe.tuned_encoders}
        return build_learner(trial.params, trial.seed, variant.shape, splits, matrices, device, encoders)

    def _matrix(self, preprocess: str, name: str, device: torch.device) -> torch.Tensor:
        if (preprocess, name, device) not in self.matrices:
            self.matrices[preprocess, name, device] = share(ray.get(self.variants[preprocess].matrices[name]), device)
        return self.matrices[preprocess, name, device]

    def _split(self, preprocess: str, split: str, views: list[str]) -> Examples:
        """Fetch a split, with only those of its token views that are among `views`."""
        variant = self.variants[preprocess]
        names = [name for name in views if (split, name) in variant.shards]
        for name in names:
            if (preprocess, split, name) not in self.token_views:
                self.token_views[preprocess, split, name] = Shards(ray.get(variant.shards[split, name]))
        token_views = {name: self.token_views[preprocess, split, name] for name in names}
        return replace(ray.get(variant.splits[split]), token_views=token_views)
