"""An exported model. It needs neither the study, the vector files nor Ray."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch

from compalign_ray.corpora.encoding import as_examples, check_lengths, fold_case, interleave
from compalign_ray.corpora.imdb import plain_review
from compalign_ray.corpora.tokenising import tokenise
from compalign_ray.errors import InputError
from compalign_ray.models.catalogue import allow_own_models
from compalign_ray.progress import SILENT
from compalign_ray.store.trial_files import decode
from compalign_ray.training.classification import Classification
from compalign_ray.training.setup import Shape, build_model

DESCRIPTION, WORDS, WEIGHTS, VECTORS = "model.json", "words.json", "weights.safetensors", "vectors.safetensors"
PRECISIONS = {"exact": torch.float32, "half": torch.float16}
"""The study's words keep their vectors to the bit, so that its scores repeat. Further words take half the room."""


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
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
        if self.description["format"] == "imdb":
            columns = [[plain_review(text) for text in texts]]
        joined = interleave([pa.array(column, pa.large_string()) for column in columns])
        tokens = tokenise(joined, self.params["preprocess"], self.description["language"], SILENT)
        ids = [self.word_id(word) for word in tokens.values.dictionary.to_pylist()]
        examples = as_examples(tokens, ids, np.zeros(len(texts), np.int64))
        check_lengths(examples, joined)
        task = Classification({"new": examples}, len(self.labels), self.shape.metric, self.params, torch.device("cpu"))
        probabilities, classes = task.vote("new", [self.network.predict(b) for b in task.batches("new", None)])
        return Predictions([self.labels[number] for number in classes], probabilities)
