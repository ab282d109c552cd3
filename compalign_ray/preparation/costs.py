"""What a model's inputs add to its size and to the time that it takes to predict."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from compalign_ray.identity import digest
from compalign_ray.inputs.cache import files_in
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Params
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import SILENT

TIMED_TEXTS = 32
_WEIGHTS = (".safetensors", ".bin")
Costs = dict[str, list[float]]
"""The bytes, and the CPU milliseconds for one example, of each named part."""


@dataclass(frozen=True)
class InputCosts:
    frozen: dict[str, Costs]
    tuned: dict[str, Costs]

    @classmethod
    def of(cls, variant: Variant) -> Self:
        """Measure the views of a variant whose encodings are complete."""
        frozen: dict[str, Costs] = {
            name: {f"view {name}": [view.matrix.nbytes, 0]} for name, view in variant.views.items()
        }
        frozen |= {name: {f"view {name}": _text_view_cost(variant, name)} for name in variant.text_views}
        for name, view in variant.encoded_views.items():
            files = view.files
            frozen[name] = {
                f"encoder {files.identity}": [sum((files.folder / file).stat().st_size for file in files.names), 0],
                f"pass {digest(view.reading)[:16]}": [0, variant.encoding_ms.get(name, 0)],
            }
        tuned: dict[str, Costs] = {}
        for name, view in variant.tuned_views.items():
            paths = [view.files.folder / file for file in view.files.names if not file.endswith(_WEIGHTS)]
            tuned[name] = {f"tokenizer {name}": [sum(path.stat().st_size for path in paths), 0]}
        return cls(frozen, tuned)

    def for_trial(self, params: Params) -> Costs:
        recipe = Recipe(params)
        views = self.tuned if recipe.tuned_encoders else self.frozen
        return {part: cost for name in recipe.views for part, cost in views.get(name, {}).items()}


def _text_view_cost(variant: Variant, name: str) -> list[float]:
    view = variant.text_views[name]
    dev = variant.data.splits["dev"]
    lengths = dev.lengths[:TIMED_TEXTS]
    words = np.array(variant.data.words, object)[dev.tokens[: lengths.sum()]]
    sentences = [sentence.tolist() for sentence in np.split(words, np.cumsum(lengths)[:-1])]
    with tempfile.TemporaryDirectory() as folder:
        view.save(Path(folder))
        size = sum(path.stat().st_size for path in files_in(Path(folder)))
    start = time.process_time()
    view.embed(variant.texts["dev"][: len(sentences)].to_pylist(), sentences, SILENT)
    return [size, 1000 * (time.process_time() - start) / len(lengths)]
