"""An exported ensemble, whose members share their frozen encoders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.encoders import FrozenEncoders
from compalign_ray.inference.folder import format_of, load_whole, read_description
from compalign_ray.inference.manifest import MEMBERS
from compalign_ray.inference.parser import Parser
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.tasks.examples import Examples


class _SharedEncoders(FrozenEncoders):
    """Remembers its last pass, since every member asks about the same texts."""

    asked: tuple[list[str], list[list[str]]] | None = None

    def add_to(self, examples: Examples, texts: list[str], tokens: list[list[str]]) -> Examples:
        if self.asked != (texts, tokens):
            self.encoded = super().add_to(replace(examples, text_views={}), texts, tokens)
            self.asked = (texts, tokens)
        pooled = examples.text_views | self.encoded.text_views
        return replace(examples, text_views=pooled, token_views=self.encoded.token_views)


class _Member(TextClassifier):
    def __init__(self, root: Path, folder: Path, description: dict[str, Any], encoders: FrozenEncoders) -> None:
        self.root = root
        self.location = str(folder)
        self.description = description
        self._load(folder)
        self.frozen = encoders


class Ensemble(TextClassifier):
    """Averages its members' calibrated probabilities."""

    def _load(self, folder: Path) -> None:
        described = self.description
        encoders = _SharedEncoders(folder, described["encoder_views"])
        common = {key: value for key, value in described.items() if key != MEMBERS}
        common["encoder_views"] = {}  # the members share `encoders`
        self.members = [
            _Member(self.root, folder / MEMBERS / str(number), common | member, encoders)
            for number, member in enumerate(described[MEMBERS])
        ]
        first = self.members[0]
        self.labels = first.labels
        self.columns = first.columns
        self.format = first.format
        self.kind = first.kind
        self.mixing = first.mixing
        self.predicts_labels = first.predicts_labels
        self.params = described["params"]

    @property
    def networks(self) -> Sequence[TextClassifier]:
        return self.members

    def vote(self, columns: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        return self._mixed([member.vote(columns)[0] for member in self.members])


def _classifier_type(description: dict[str, Any]) -> type[TextClassifier]:
    return Ensemble if MEMBERS in description else TextClassifier


def load_classifier(folder: str | Path) -> TextClassifier:
    """Load a single classifier or an ensemble."""
    return load_whole(folder, lambda: _classifier_type(read_description(folder))(folder))


def load_any_model(folder: str | Path, reporter: Reporter = SILENT) -> TextClassifier | Parser:
    """Load a single classifier, an ensemble or a parser."""

    def load() -> TextClassifier | Parser:
        description = read_description(folder)
        return (Parser if format_of(description).annotated else _classifier_type(description))(folder, reporter)

    return load_whole(folder, load)
