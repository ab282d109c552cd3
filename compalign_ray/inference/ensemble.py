"""An exported ensemble of classifiers, and the loading of any export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.corpora.readers.tagging.formats import TaggedFormat
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.folder import format_of, load_whole, read_description
from compalign_ray.inference.manifest import MEMBERS
from compalign_ray.inference.members import Member, load_members
from compalign_ray.inference.parser import Parser
from compalign_ray.inference.tagger import Tagger
from compalign_ray.progress import SILENT, Reporter


class _Member(Member, TextClassifier):
    pass


class Ensemble(TextClassifier):
    """Averages its members' calibrated probabilities."""

    def _load(self, folder: Path) -> None:
        self.members = load_members(self, folder, _Member)
        first = self.members[0]
        self.labels = first.labels
        self.columns = first.columns
        self.format = first.format
        self.kind = first.kind
        self.mixing = first.mixing
        self.predicts_labels = first.predicts_labels
        self.params = self.description["params"]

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


def _predictor_type(description: dict[str, Any]) -> type[TextClassifier | Tagger]:
    return Tagger if isinstance(format_of(description), TaggedFormat) else _classifier_type(description)


def load_predictor(folder: str | Path) -> TextClassifier | Tagger:
    """Load a classifier or a tagger, either of which may be an ensemble."""
    return load_whole(folder, lambda: _predictor_type(read_description(folder))(folder))


def load_any_model(folder: str | Path, reporter: Reporter = SILENT) -> TextClassifier | Tagger | Parser:
    """Load a classifier, a tagger or a parser."""

    def load() -> TextClassifier | Tagger | Parser:
        description = read_description(folder)
        return (Parser if format_of(description).annotated else _predictor_type(description))(folder, reporter)

    return load_whole(folder, load)
