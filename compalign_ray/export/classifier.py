"""An exported model. It needs neither the study, the vector files nor Ray."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch

from compalign_ray.corpora import dependencies
from compalign_ray.corpora.brackets import Tree, parse_brackets
from compalign_ray.corpora.encoding import Reader, fold_case, interleave
from compalign_ray.corpora.imdb import plain_review
from compalign_ray.corpora.structures import binarised_all, left_branching
from compalign_ray.errors import InputError
from compalign_ray.models.catalogue import allow_own_models
from compalign_ray.progress import SILENT
from compalign_ray.store.trial_files import decode
from compalign_ray.training.examples import Examples
from compalign_ray.training.setup import Shape, build_model, build_task, structure_of
from compalign_ray.vectors.text_views import load_text_view

DESCRIPTION, WORDS, WEIGHTS, VECTORS = "model.json", "words.json", "weights.safetensors", "vectors.safetensors"
TEXT_VIEWS = "text-views"
PRECISIONS = {"exact": torch.float32, "half": torch.float16}
"""The study's words keep their vectors to the bit, so that its scores repeat. Further words take half the room."""


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    """For a model of relatedness, each is the expected score."""
    probabilities: np.ndarray
    """(texts, classes), in the order of `TextClassifier.labels`."""


class TextClassifier:
    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder)
        if not (folder / DESCRIPTION).is_file():
            raise InputError(f"{folder} holds no {DESCRIPTION}. Give a folder that `compalign-search export` wrote.")
        try:
            self._load(folder)
        except (OSError, ValueError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"The model in {folder} cannot be loaded ({error}). Export or copy it again.") from None

    def _load(self, folder: Path) -> None:
        self.description: dict[str, Any] = decode((folder / DESCRIPTION).read_bytes(), str(folder / DESCRIPTION))
        self.labels: list[str] = self.description["labels"]
        self.columns: list[str] = self.description["columns"]
        """The study's own names for its text, or its two texts."""
        self.params = self.description["params"]
        words = json.loads((folder / WORDS).read_bytes())
        self.ids = {word: number for number, word in enumerate(words)}
        self.unknown = len(words)
        words.append("\0 unknown")  # no token is like it, and every view gives it zeros
        self.shape = Shape(**self.description["shape"], folded=fold_case(words))
        stored, matrices = safetensors.torch.load_file(folder / VECTORS), {}
        for name in self.shape.median_norms:
            matrix = matrices[name] = torch.zeros(len(words), stored[f"{name}/exact"].shape[1])
            for precision in PRECISIONS:
                matrix[stored[f"{name}/{precision}/ids"].long()] = stored[f"{name}/{precision}"].float()
        kinds = self.description.get("text_views", {})
        self.text_views = {name: load_text_view(kind, folder / TEXT_VIEWS / name) for name, kind in kinds.items()}
        allow_own_models([self.params["model"]])
        self.network = build_model(self.params, self.shape, matrices).eval()
        self.network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))

    def word_id(self, word: str) -> int:
        return self.ids.get(word, self.ids.get(word.lower(), self.unknown))

    @torch.no_grad()
    def predict(self, texts: Sequence[str], second_texts: Sequence[str] | None = None) -> Predictions:
        """A model of pairs takes `second_texts` too."""
        columns = [texts] if second_texts is None else [texts, second_texts]
        if isinstance(texts, str) or len(columns) != len(self.columns) or len(columns[-1]) != len(texts):
            raise InputError(f"This model takes one list of texts, all of one length, for each of {self.columns}.")
        if not len(texts):
            return Predictions([], np.zeros((0, len(self.labels))))
        task = build_task(self.params, self.shape, {"new": self.read(*columns)[0]}, torch.device("cpu"))
        probabilities, answers = task.vote("new", [self.network.predict(b) for b in task.batches("new", None)])
        return Predictions([f"{a:.3f}" if self.shape.graded else self.labels[a] for a in answers], probabilities)

    def read(self, *columns: Sequence[str]) -> tuple[Examples, list[list[str]]]:
        """The texts as the study would have prepared them, and their tokens."""
        if self.description["format"] == "imdb":
            columns = ([plain_review(text) for text in columns[0]],)
        texts = interleave([pa.array(column, pa.large_string()) for column in columns])
        structures = [structure_of(self.params)] if "trees" in self.params else []
        options = (self.params["preprocess"], self.description["language"], self.shape.entities)
        reader, trees = Reader(*options, [*filter(None, structures)], self.word_id, SILENT, keep=False), None
        if reader.preprocess == "given":
            texts, trees = self._given(texts.to_pylist(), replace(reader, structures=()))
        examples, spell = reader.read("", texts, np.zeros(len(columns[0]), np.int64), trees)
        sentences = spell() if structures or self.text_views else []
        vectors = {name: view.embed(texts.to_pylist(), sentences, SILENT) for name, view in self.text_views.items()}
        return replace(examples, text_views=vectors), sentences

    def _given(self, texts: list[str], plain: Reader) -> tuple[pa.Array, list[Tree]]:
        """A text may be a tree in the corpus's own notation. For any other, spaCy's tokens and parse stand in."""
        trees: dict[int, Tree] = {}
        labelled = self.description["format"] == "sst"
        for number, text in enumerate(texts):
            with suppress(ValueError):
                start = text.lstrip()[:3]
                if start in ("(0 ", "(1 ", "(2 ", "(3 ", "(4 ") if labelled else start.startswith("( "):
                    trees[number] = parse_brackets(text, labelled=labelled)
                    texts[number] = " ".join(trees[number].words)
        if raw := [number for number in range(len(texts)) if number not in trees]:
            examples, spell = plain.read("", pa.array([texts[n] for n in raw], pa.large_string()), np.zeros(len(raw)))
            sentences, lengths = spell(), examples.lengths.ravel()
            if self.params.get("trees") == "given":
                shapes = binarised_all(dependencies.parse(sentences, plain.language, SILENT, keep=False), lengths)
            else:
                shapes = map(left_branching, lengths)
            for number, words, parents in zip(raw, sentences, shapes, strict=True):
                trees[number] = Tree(words, parents, [None] * len(parents))
        return pa.array(texts, pa.large_string()), [trees[number] for number in range(len(texts))]
