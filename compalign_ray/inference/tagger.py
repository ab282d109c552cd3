"""An exported tagger."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch

from compalign_ray import bio
from compalign_ray.corpora.readers.brackets import Tree
from compalign_ray.corpora.tokens.reader import Reader
from compalign_ray.errors import InputError
from compalign_ray.inference.folder import ExportedModel, format_of, reading
from compalign_ray.inference.given_texts import Texts, tagger_columns
from compalign_ray.inference.manifest import CUTTING, MEMBERS
from compalign_ray.inference.members import Member, load_members
from compalign_ray.inference.passages import Passage, PassageReader
from compalign_ray.inference.predictions import check_choices
from compalign_ray.inference.predictor import RowPredictor
from compalign_ray.inference.taggings import Span, Taggings
from compalign_ray.inference.turns import in_turn
from compalign_ray.models.base import Model
from compalign_ray.models.taggers.frames import NO_PREDICATE, Frames
from compalign_ray.models.taggers.tagging import Tagging
from compalign_ray.progress import SILENT
from compalign_ray.tasks.mixing import Mixing
from compalign_ray.training.card_copy import CardCopy

PREDICATE = "predicate"
"""The column that names the predicate, for a model of roles."""
_CHUNK = 1024
_Frame = tuple[tuple[str, ...], int]
"""A sentence's words, and the position of its predicate or NO_PREDICATE."""


class _Network:
    """Runs one trained model of a tagger. An ensemble has several."""

    def __init__(self, model: ExportedModel) -> None:
        self.model = model
        self.card_copy = CardCopy(model.network, wanted=model.recipe.entry.uses_gpu)

    @torch.no_grad()
    def vote(self, sentences: list[list[str]], predicates: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities and the tag of each token, once for each of its sentence's predicates."""
        model = self.model
        sentences = [list(map(model.normalised, words)) for words in sentences]
        texts = [" ".join(words) for words in sentences]
        reader = Reader("given", model.description["language"], False, [], model.word_id, SILENT, keep=False)
        trees = [Tree(words, [], []) for words in sentences]
        examples = reader.read("", pa.array(texts, pa.large_string()), np.zeros(len(texts), np.int64), trees)[0]
        examples = replace(examples, frames=Frames.of(sentences, predicates))
        splits = {"new": model.with_inputs(examples, texts, sentences)}

        def score(network: Model, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
            task = model.kind.task(splits, model.shape, model.recipe, device)
            task.attach(network)
            return task.predictions("new", [network.predict(batch) for batch in task.batches("new", None)])

        return self.card_copy.run(score)


class Tagger(ExportedModel, RowPredictor[Taggings]):
    """An exported model that finds spans in a text, or gives each of its tokens a tag. It may be an ensemble.

    `api.load_model` returns one for a tagging task. Several threads may call it, and they take turns.

    Attributes:
        labels: The tags that it knows, in BIO if it finds spans.
        columns: `text`, and for a model of roles `predicate`.
        description: The contents of `model.json`, such as the parameters and the scores.

    Example:
        >>> from pathlib import Path
        >>> space = {"task": {"format": "conll", "train": "trips.conll"}, "grid": {"model": ["feature-crf"]}}
        >>> trips = [f"{name} B-PER\\nflew O\\nto O\\nTown{n} B-LOC\\n" for name in ("Ada", "Bob") for n in range(20)]
        >>> _ = Path("trips.conll").write_text("\\n".join([*trips, "Hello O"]))
        >>> _ = api.run(space, "studies/trips", in_process=True)
        >>> api.export("studies/trips", "trip-model")
        >>> api.load_model("trip-model").labels
        ['O', 'B-LOC', 'I-LOC', 'B-PER', 'I-PER']
    """

    def _load(self, folder: Path) -> None:
        models: Sequence[ExportedModel] = [self]
        if MEMBERS in self.description:
            models = load_members(self, folder, Member)
        else:
            super()._load(folder)
        self._networks = list(map(_Network, models))
        self.format = format_of(self.description)
        self.labels = models[0].labels
        self.kind = models[0].kind
        self.mixing = cast(Mixing, self.kind.mixing)
        self.tagging = cast(Tagging, self.kind.tagging)
        self.columns = ["text", PREDICATE] if self.tagging.predicates else ["text"]
        with reading(CUTTING):
            self._reader = PassageReader.load((folder / CUTTING).read_bytes())

    def predict(self, texts: Texts, predicates: Texts | None = None, *, abstain: float | None = None) -> Taggings:
        """Find the spans of each text, with their offsets into it. A text that is None, NaN or blank has none.

        Args:
            texts: A list, an array or a Series; or a table with the model's `columns`. A text may also be a list of
                tokens, which are then read as one sentence, with offsets into their join by single spaces.
            predicates: For a model of roles, the word of each text's predicate. `sold#2` is the second `sold`.
            abstain: A span whose probability is under this is left out.

        Returns:
            Each text's `spans`, and its `tokens` with their `tags`.

        Example:
            Here `trip-model` is the export in the example of `Tagger`.

            >>> (spans,) = api.load_model("trip-model").predict(["Ada  flew to Town3"]).spans
            >>> [span[:4] for span in spans]
            [(0, 3, 'Ada', 'PER'), (13, 18, 'Town3', 'LOC')]
        """
        self.check_choices(None, abstain)
        if predicates is not None and not self.tagging.predicates:
            raise InputError("This model reads no predicate, since it was not trained on roles. Leave them out.")
        columns = tagger_columns([texts] if predicates is None else [texts, predicates], self.columns)
        passages = []
        for number, row in enumerate(zip(*columns, strict=True)):
            try:
                passages.append(self.passage(*row))
            except InputError as error:
                raise InputError(f"Row {number}, counting from 0: {error}") from None
        return self.tag(passages).with_choices(None, abstain)

    def check_choices(self, top: object, abstain: object, *, explain: bool = False) -> None:
        if top is not None or explain:
            option = "explain" if explain else "top"
            raise InputError(f"This model tags tokens, and `{option}` is for the label of a whole text. Leave it out.")
        check_choices(None, abstain, has_labels=True)

    def answer(self, columns: list[list[str]]) -> Taggings:
        return self.tag([self.passage(*row) for row in zip(*columns, strict=True)])

    @in_turn
    def passage(self, text: str | Sequence[str], predicate: str = "") -> Passage:
        """Cut a text, or take a list of tokens as it is, and find the predicate if the model reads one."""
        passage = self._reader.read(text) if isinstance(text, str) else Passage.of_tokens(text)
        return passage.with_predicate(predicate) if self.tagging.predicates else passage

    def tag(self, passages: Sequence[Passage]) -> Taggings:
        chunks = [passages[start : start + _CHUNK] for start in range(0, len(passages), _CHUNK)]
        return Taggings.joined(list(map(self._tag_chunk, chunks)))

    @in_turn
    def _tag_chunk(self, passages: Sequence[Passage]) -> Taggings:
        wanted = [dict(_frames(passage)) for passage in passages]
        answers = self._answers([frame for frames in wanted for frame in frames.values()])
        result = Taggings([], [], [])
        for passage, frames in zip(passages, wanted, strict=True):
            tags = np.full(len(passage.words), bio.OUTSIDE)
            probabilities = np.ones(len(passage.words))
            for start, frame in frames.items():
                part = slice(start, start + len(frame[0]))
                tags[part], probabilities[part] = answers[frame]
            result.spans.append(self._spans(passage, tags, probabilities))
            result.tokens.append(passage.tokens)
            result.tags.append([self.labels[tag] for tag in tags])
        return result

    def _answers(self, frames: list[_Frame]) -> dict[_Frame, tuple[np.ndarray, np.ndarray]]:
        """Return each frame's tags and their probabilities. A sentence is read once for all its predicates."""
        predicates: dict[tuple[str, ...], list[int]] = {}
        for words, predicate in dict.fromkeys(frames):
            predicates.setdefault(words, []).append(predicate)
        if not predicates:
            return {}
        votes = [network.vote([*map(list, predicates)], [*predicates.values()]) for network in self._networks]
        probabilities, tags = self._mixed([vote[0] for vote in votes]) if MEMBERS in self.description else votes[0]
        chosen = probabilities[np.arange(len(tags)), tags]
        order = [(words, predicate) for words, positions in predicates.items() for predicate in positions]
        rows = pairwise(accumulate((len(words) for words, _ in order), initial=0))
        return {frame: (tags[start:end], chosen[start:end]) for frame, (start, end) in zip(order, rows, strict=True)}

    def _spans(self, passage: Passage, tags: np.ndarray, probabilities: np.ndarray) -> list[Span]:
        found: Any = (range(len(tags)), range(1, len(tags) + 1), tags)
        names = self.labels
        if self.tagging.spans:
            found, names = bio.spans_of(tags), bio.type_names(self.labels)
        spans = []
        for first, stop, label in zip(*found, strict=True):
            start, end = passage.bounds[first][0], passage.bounds[stop - 1][1]
            probability = round(float(probabilities[first:stop].min()), 6)
            spans.append(Span(start, end, passage.text[start:end], names[label], probability))
        return spans


def _frames(passage: Passage) -> Iterator[tuple[int, _Frame]]:
    """Yield each part of a passage that has to be tagged, with its first token. Roles are in the predicate's part."""
    for start, stop in pairwise(accumulate(passage.lengths, initial=0)):
        words = tuple(passage.words[start:stop])
        if passage.predicate is None:
            yield start, (words, NO_PREDICATE)
        elif start <= passage.predicate < stop:
            yield start, (words, passage.predicate - start)
