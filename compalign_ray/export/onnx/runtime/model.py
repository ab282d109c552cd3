"""An exported model, or an ensemble, at work on ONNX Runtime."""

import json
import unicodedata
from pathlib import Path

import numpy as np

from compalign_ray.export.onnx.runtime.encoders import FrozenEncoder
from compalign_ray.export.onnx.runtime.kinds import KINDS, Decided
from compalign_ray.export.onnx.runtime.networks import NETWORKS
from compalign_ray.export.onnx.runtime.sessions import GRAPHS, KNOWN_WORDS, SETTINGS, Graphs
from compalign_ray.export.onnx.runtime.texts import Texts
from compalign_ray.export.onnx.runtime.tokens import Tokeniser
from compalign_ray.inference.lexicon import Lexicon
from compalign_ray.inference.rereading import read_unchanged
from compalign_ray.tasks import mixing


class OnnxModel:
    """Loads the graphs of the export in `folder`. With 0 `threads` it uses every core."""

    def __init__(self, folder: str | Path, threads: int = 0) -> None:
        description = Path(folder, "model.json")
        read_unchanged(description.read_bytes, lambda: self._load(description, threads))

    def _load(self, description: Path, threads: int) -> None:
        content = description.parent / json.loads(description.read_bytes()).get("staged_in", "")
        graphs = Graphs(content / GRAPHS, threads)
        settings = self._settings = graphs.json(SETTINGS)
        self.labels: list[str] = settings["labels"]
        self.columns: list[str] = settings["columns"]
        self._kind = KINDS[settings["kind"]]
        self._lexicon = Lexicon(**graphs.json(KNOWN_WORDS))
        self._tokeniser = Tokeniser(graphs.json(settings["tokeniser"])) if settings["tokeniser"] else None
        self._encoders = [FrozenEncoder(graphs, own) for own in settings["encoders"]]
        self._networks = [NETWORKS[own["reads"]](graphs, own) for own in settings["networks"]]

    def predict(self, *columns: list[str]) -> tuple[list[str | None], np.ndarray]:
        """Return each row's prediction, and its probability of each of `labels`. A model of pairs takes two lists.

        A row without a word that the model knows has the prediction None, and every label is equally probable.
        """
        if len(columns) != len(self.columns) or any(isinstance(column, str) for column in columns):
            raise ValueError(f"This model takes one list of texts for each of {self.columns}.")
        if not any(map(len, columns)):
            return [], np.zeros((0, len(self.labels)))
        probabilities, answers = self.decide(*columns)
        known = [self._lexicon.knows(self._clean(" ".join(row))) for row in zip(*columns, strict=True)]
        probabilities = np.where(np.array(known)[:, None], probabilities, 1 / probabilities.shape[1])
        pairs = zip(answers, known, strict=True)
        labels = [self._kind.show(answer, self.labels) if is_known else None for answer, is_known in pairs]
        return labels, probabilities[:, : len(self.labels)]

    def decide(self, *columns: list[str]) -> Decided:
        """Return each row's probabilities, and its answer as a class's number, a mask of labels or a score."""
        settings = self._settings
        texts = self._read(columns)
        decided = [self._kind.decide(*network.outputs(texts), network.settings) for network in self._networks]
        probabilities, answers = decided[0]
        if not settings["mixing"]:
            return probabilities, answers
        mixer = getattr(mixing, settings["mixing"])()
        if ensemble := settings["ensemble"]:
            calibrated = list(map(mixer.scaled, (own for own, _ in decided), ensemble["temperatures"]))
            probabilities = np.tensordot(ensemble["weights"], calibrated, 1)
            answers = mixer.decide(probabilities)
        if settings["temperature"]:
            probabilities = mixer.scaled(probabilities, settings["temperature"])
        return probabilities, answers

    def _clean(self, text: str) -> str:
        for markup, plain in self._settings["replacements"].items():
            text = text.replace(markup, plain)
        form = self._settings["unicode_form"]
        return unicodedata.normalize(form, text) if form else text

    def _read(self, columns: tuple[list[str], ...]) -> Texts:
        raw = [self._clean(text) for row in zip(*columns, strict=True) for text in row]
        texts = Texts(raw, len(columns), list(map(self._tokeniser, raw)) if self._tokeniser else [])
        for encoder in self._encoders:
            texts.views |= encoder.views(texts)
        return texts
