"""What a model's inputs add to its size and to the time that it takes to predict."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from compalign_ray.corpora.tokens.reader import Reader
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.view import EncoderView
from compalign_ray.identity import digest
from compalign_ray.inference.parser import Parser
from compalign_ray.inputs.cache import files_in
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Params
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import SILENT
from compalign_ray.tasks.needs import structure_of

TIMED_TEXTS = 32
TOKENISED_TEXTS = 256
"""Tokenising by rules is so quick that fewer texts would time little but the call."""
_TAGGED = ("thesis", "lemma")
_WEIGHTS = (".safetensors", ".bin")
Costs = dict[str, list[float]]
"""The bytes, and the CPU milliseconds for one example, of each named part."""


@dataclass(frozen=True)
class InputCosts:
    frozen: dict[str, Costs]
    tuned: dict[str, Costs]
    tokenising_ms: float
    parsing_ms: float
    """The time to find a text's dependencies, if any trial reads them."""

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
            tuned[name] = {f"tokenizer {name}": [sum(path.stat().st_size for path in paths), _pieces_ms(variant, view)]}
        return cls(frozen, tuned, *_reading_ms(variant))

    def for_trial(self, params: Params) -> Costs:
        recipe = Recipe(params)
        views = self.tuned if recipe.tuned_encoders else self.frozen
        structure = structure_of(recipe)
        parsing_ms = self.parsing_ms if structure and structure.source == "dependency" else 0
        # Each member of an ensemble reads the texts for itself, so no other model shares this part's name.
        costs = {f"reading {digest(params)[:16]}": [0, self.tokenising_ms + parsing_ms]}
        return costs | {part: cost for name in recipe.views for part, cost in views.get(name, {}).items()}


NO_INPUT_COSTS = InputCosts({}, {}, 0, 0)
"""For a model that cuts raw text itself, so that its own size and time are all."""


def _reading_ms(variant: Variant) -> tuple[float, float]:
    """Time the tokeniser and the parser as an exported model runs them, with no cache."""
    task = variant.task
    reader = Reader(variant.preprocess, task.language, task.kind.entities, (), lambda _: 0, SILENT, keep=False)

    def tokens(texts: pa.Array) -> list[list[str]]:
        return reader.read("", texts, np.zeros(len(texts), np.int64))[1]()

    tokenising = _ms_for_one(variant, tokens, TIMED_TEXTS if variant.preprocess in _TAGGED else TOKENISED_TEXTS)
    if all(structure.source != "dependency" for structure in variant.data.splits["train"].forests):
        return tokenising, 0
    if task.parser:
        reader = replace(reader, parser=partial(Parser(task.parser).dependencies, reporter=SILENT, keep=False))
    return tokenising, max(_ms_for_one(variant, lambda texts: reader.parse(tokens(texts)), TIMED_TEXTS) - tokenising, 0)


def _pieces_ms(variant: Variant, view: EncoderView) -> float:
    cut = partial(view.pieces, Tokenizer(view.files), paired=variant.shape.paired)
    return _ms_for_one(variant, lambda texts: cut(texts.to_pylist()), TOKENISED_TEXTS)


def _ms_for_one(variant: Variant, work: Callable[[pa.Array], object], examples: int) -> float:
    """Return the CPU milliseconds that `work` takes for one of so many training examples."""
    sides = 1 + variant.shape.paired
    texts = variant.texts["train"][: examples * sides]
    work(texts[:sides])  # so that loading is not timed
    start = time.process_time()
    work(texts)
    return 1000 * (time.process_time() - start) * sides / len(texts)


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
