"""A study's data under one value of `preprocess`, and the hashes of what its trials can see."""

from dataclasses import dataclass

import torch

from compalign_ray.corpora.tokens.encoding import Encoded
from compalign_ray.identity import digest, view_names
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.settings import Params
from compalign_ray.models.views import share
from compalign_ray.tasks.examples import UNLABELLED
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.learner import Learner
from compalign_ray.training.setup import build_learner
from compalign_ray.vectors.text_views import TextView
from compalign_ray.vectors.views import ViewMatrix

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Variant:
    data: Encoded
    views: dict[str, ViewMatrix]
    shape: Shape
    text_views: dict[str, TextView]
    text_keys: dict[str, dict[str, list[str]]]
    """What the vectors of each text-level view depend on, by split."""
    grammar: Grammar | None

    def search_hashes(self) -> dict[str, str]:
        """Hash all that a search trial can see: `train`, `dev`, `view NAME`, the trees, and unlabelled text."""
        splits = self.data.splits
        seen = self.data.known["dev"]
        hashes = {split: self.data.content_hash(split) for split in ("train", "dev")}
        hashes |= {f"view {name}": digest(view.matrix[:seen]) for name, view in self.views.items()}
        hashes |= {f"view {name}": digest(width) for name, width in self.shape.learned_widths.items()}
        hashes |= {f"view {name}": digest(keys["train"], keys["dev"]) for name, keys in self.text_keys.items()}
        for structure, forest in splits["train"].forests.items():
            hashes[str(structure)] = digest(*forest.arrays(), *splits["dev"].forests[structure].arrays())
        if UNLABELLED in splits:
            hashes[UNLABELLED] = self.data.content_hash(UNLABELLED)
            for name, view in self.views.items():
                hashes[f"{UNLABELLED} view {name}"] = digest(view.matrix[seen : self.data.known[UNLABELLED]])
        return hashes

    def test_hashes(self) -> dict[str, str]:
        """Hash what only confirm trials see, but for the tokens. The keys are views' names, and `trees given`."""
        hashes = {name: digest(view.matrix[self.data.known["dev"] :]) for name, view in self.views.items()}
        hashes |= {name: digest(keys["test"]) for name, keys in self.text_keys.items()}
        for structure, forest in self.data.splits["test"].forests.items():
            if structure.source == "given":  # other trees follow from the tokens
                hashes["trees given"] = digest(forest.parents)
        return hashes

    def learner(self, params: Params, seed: int = 0, device: torch.device = CPU) -> Learner:
        """Build a trial's learner in this process."""
        matrices = {name: share(self.views[name].matrix, device) for name in view_names(params) if name in self.views}
        return build_learner(params, seed, self.shape, self.data.splits, matrices, device)
