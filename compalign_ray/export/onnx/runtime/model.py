"""An exported model, or an ensemble, at work on ONNX Runtime."""

import json
import unicodedata
from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tokens.limit import MAX_TOKENS, too_long
from compalign_ray.encoders.gathering import Arrays, EncoderPass, PassSettings
from compalign_ray.encoders.splitting import special_pieces, split_texts
from compalign_ray.export.onnx.runtime.networks import BATCH_PIECES, NETWORKS, NewTexts
from compalign_ray.export.onnx.runtime.sessions import GRAPHS, KNOWN_WORDS, SETTINGS, TOKEN_RULES, Graphs
from compalign_ray.export.onnx.runtime.tokens import Tokeniser
from compalign_ray.inference.lexicon import Lexicon
from compalign_ray.inference.predictor import Predictor
from compalign_ray.inference.rereading import read_unchanged
from compalign_ray.tasks import mixing


class OnnxModel(Predictor):
    """Loads the graphs of the export in `folder`. With 0 `threads` it uses every core."""

    def __init__(self, folder: str | Path, threads: int = 0) -> None:
        description = Path(folder, "model.json")
        read_unchanged(description.read_bytes, lambda: self._load(description, threads))

    def _load(self, description: Path, threads: int) -> None:
        self.description = json.loads(description.read_bytes())
        graphs = Graphs(description.parent / self.description.get("staged_in", "") / GRAPHS, threads)
        settings = self._settings = graphs.json(SETTINGS)
        self.labels = self.description["labels"]
        self.columns = self.description["columns"]
        self.mixing = getattr(mixing, settings["mixing"])()
        self.predicts_labels = settings["predicts_labels"]
        self._lexicon = Lexicon(**graphs.json(KNOWN_WORDS))
        self._token_rules = graphs.json(TOKEN_RULES)
        self._encoders = [FrozenEncoder(graphs, encoder) for encoder in settings["encoders"]]
        self._networks = [NETWORKS[network["reads"]](graphs, network) for network in settings["networks"]]

    def predict(self, *columns: list[str], abstain: float | None = None) -> tuple[list[str | None], np.ndarray]:
        """Return each row's prediction, and its probability of each of `labels`. It takes a list for each of `columns`.

        The prediction is None for a blank text, for one without a word that the model knows, and where the best
        probability is under `abstain`.
        """
        if len(columns) != len(self.columns) or any(isinstance(column, str) for column in columns):
            raise ValueError(f"This model takes one list of texts for each of {self.columns}.")
        result = self.answer(list(map(as_cells, columns)), abstain=abstain)
        return result.labels, result.probabilities

    def vote(self, columns: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        sides = self.layout.texts(columns)
        raw = [self._clean(text) for row in zip(*sides, strict=True) for text in row]
        for text in raw:
            if len(text) > MAX_TOKENS and (count := len(self._tokeniser(text))) > MAX_TOKENS:
                raise too_long(text, count)
        reads_tokens = any("words" in network.settings for network in self._networks)
        tokens = list(map(self._tokeniser, raw)) if reads_tokens else []
        texts = NewTexts(raw, len(sides), tokens, {}, self.layout.feature_cells(columns))
        for encoder in self._encoders:
            texts.views.update(encoder.views(texts))
        votes = [self.mixing.predictions(*each.outputs(texts), each.settings["vote"]) for each in self._networks]
        return self._mixed([vote[0] for vote in votes]) if "members" in self.description else votes[0]

    @cached_property
    def _tokeniser(self) -> Tokeniser:
        return Tokeniser(self._token_rules)

    def _clean(self, text: str) -> str:
        for markup, plain in self._settings["replacements"].items():
            text = text.replace(markup, plain)
        form = self._settings["unicode_form"]
        return unicodedata.normalize(form, text) if form else text

    def _knows(self, texts: list[str]) -> np.ndarray:
        return np.array([*map(self._lexicon.knows, texts)])


class FrozenEncoder:
    def __init__(self, graphs: Graphs, settings: dict[str, Any]) -> None:
        name = settings["graph"]
        self._settings = PassSettings(**settings["pass"])
        self._tokenizer = graphs.tokenizer(name)
        self._session = graphs.session(name)
        self._head: Any = settings["has_head"] and graphs.session(f"{name}-head")
        self._passes: dict[tuple[str, int | None, float], dict[str, Any]] = defaultdict(dict)
        for view, options in settings["views"].items():
            self._passes[options["prefix"], options["max_length"], options["keep_end"]][view] = options["wanted"]

    def views(self, texts: NewTexts) -> Arrays:
        """Compute each of the encoder's views. Those that read a text alike come from one pass."""
        matrices: Arrays = {}
        special = special_pieces(self._tokenizer)
        for (prefix, max_length, keep_end), views in self._passes.items():
            split = partial(split_texts, self._tokenizer, prefix=prefix, max_length=max_length, keep_end=keep_end)
            work = EncoderPass(list(views.values()), texts.raw, texts.tokens, split, special, self._settings)
            gathered = work.gather(lambda inputs: self._session(inputs._asdict()), BATCH_PIECES)
            matrices.update(zip(views, work.matrices(gathered, self._finish), strict=True))
        return matrices

    def _finish(self, pooled: Arrays) -> Arrays:
        return dict(zip(pooled, self._head(pooled).values(), strict=True))
