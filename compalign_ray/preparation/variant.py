"""A study's data under one value of `preprocess`, and the hashes of what its trials can see."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from compalign_ray.corpora.features.coding import FeatureCoder
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.encoders.view import EncoderView
from compalign_ray.identity import digest, view_names
from compalign_ray.models.inputs import TOKENS, WORDS
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.settings import Params
from compalign_ray.models.views import share
from compalign_ray.tasks.examples import LABEL_NAMES, UNLABELLED
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.learner import Learner
from compalign_ray.training.setup import build_learner
from compalign_ray.vectors.text_views import TextView
from compalign_ray.vectors.views import ViewMatrix

CPU = torch.device("cpu")
RAW = "raw text"
"""The name of that input among the hashes."""
FOLDS = "folds of train"
FEATURES = "feature columns"


@dataclass(frozen=True)
class Variant:
    data: Encoded
    views: dict[str, ViewMatrix]
    shape: Shape
    grammar: Grammar | None
    texts: dict[str, pa.Array]
    """Each split's texts as they were written."""
    text_views: dict[str, TextView]
    """The views of whole texts whose vectors are in `data` already."""
    encoder_views: dict[str, EncoderView]
    """The other views from an encoder whose vectors some trial reads."""
    tuned_views: dict[str, EncoderView]
    """The views whose encoders some trial trains."""
    keys: dict[str, dict[str, list[Any]]]
    """What an input depends on, by its name and split, if it is not hashed by its own bytes."""
    task: TaskSpec
    preprocess: str
    blocks: dict[str, np.ndarray] = field(default_factory=dict)
    """Under folds, a number for each example of a split. The examples with one number are together in every fold."""
    coder: FeatureCoder = field(default_factory=FeatureCoder)
    encoding_ms: dict[str, float] = field(default_factory=dict)
    """The CPU time that the encoding stage took for one example of each view."""
    _matrices: dict[tuple[str, torch.device], torch.Tensor] = field(default_factory=dict, init=False, repr=False)

    @property
    def encoded_views(self) -> dict[str, EncoderView]:
        """The views that the encoding stage adds to `data`."""
        return {name: view for name, view in self.encoder_views.items() if view.kind != WORDS}

    def encoded_bytes(self) -> int:
        """Count the bytes of all that the encoding stage adds."""
        total = 0
        for view in self.encoded_views.values():
            rows = (
                len(examples.tokens) if view.kind == TOKENS else examples.lengths.size
                for examples in self.data.splits.values()
            )
            total += sum(rows) * view.width * view.dtype.itemsize
        return total

    def search_hashes(self) -> dict[str, str]:
        """Hash all that a search trial can see: `train`, `dev`, `view NAME`, the trees, and unlabelled text."""
        splits = self.data.splits
        seen = self.data.known["dev"]
        hashes = {split: self.data.content_hash(split) for split in ("train", "dev")}
        hashes |= {f"view {name}": digest(view.matrix[:seen]) for name, view in self.views.items()}
        hashes |= {f"view {name}": digest(width) for name, width in self.shape.learned_widths.items()}
        hashes |= {name: digest(keys["train"], keys["dev"]) for name, keys in self.keys.items()}
        for structure, forest in splits["train"].forests.items():
            hashes[str(structure)] = digest(*forest.arrays(), *splits["dev"].forests[structure].arrays())
        if splits["train"].folds is not None:
            hashes[FOLDS] = digest(splits["train"].folds)
        if LABEL_NAMES in splits:
            hashes[LABEL_NAMES] = digest(content_key(self.texts[LABEL_NAMES]))
        if UNLABELLED in splits:
            hashes[UNLABELLED] = self.data.content_hash(UNLABELLED)
            for name, view in self.views.items():
                hashes[f"{UNLABELLED} view {name}"] = digest(view.matrix[seen : self.data.known[UNLABELLED]])
            for name, keys in self.keys.items():
                if UNLABELLED in keys:
                    hashes[f"{UNLABELLED} {name}"] = digest(keys[UNLABELLED])
        return hashes

    def test_hashes(self) -> dict[str, str]:
        """Hash what only confirm trials see, but for the tokens. A view's key is its bare name."""
        words = slice(self.data.known["dev"], self.data.known["test"])
        hashes = {name: digest(view.matrix[words]) for name, view in self.views.items()}
        hashes |= {name.removeprefix("view "): digest(keys["test"]) for name, keys in self.keys.items()}
        for structure, forest in self.data.splits["test"].forests.items():
            if structure.source == "given":  # other trees follow from the tokens
                hashes["trees given"] = digest(forest.parents)
        return hashes

    def learner(self, params: Params, seed: int = 0, device: torch.device = CPU) -> Learner:
        """Build a trial's learner in this process."""
        matrices = {name: self._matrix(name, device) for name in view_names(params) if name in self.views}
        encoders = {name: view.network for name, view in self.tuned_views.items()}
        return build_learner(params, seed, self.shape, self.data.splits, matrices, device, encoders)

    def _matrix(self, name: str, device: torch.device) -> torch.Tensor:
        """Return a view's matrix, which is copied to a GPU once for all trials."""
        if (name, device) not in self._matrices:
            self._matrices[name, device] = share(self.views[name].matrix, device)
        return self._matrices[name, device]
