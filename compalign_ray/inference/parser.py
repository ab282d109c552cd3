"""An exported parser."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import safetensors.numpy
import torch

from compalign_ray.corpora.languages import tokeniser_of
from compalign_ray.corpora.readers import conllu
from compalign_ray.corpora.readers.penn import Bracketed
from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.readers.treebanks import MAX_CHART_WORDS, MAX_WORDS
from compalign_ray.corpora.tokens.annotation import predict_tags, untreed, with_candidates
from compalign_ray.corpora.tokens.dependencies import Dependencies, word_class
from compalign_ray.corpora.tokens.tokenising import split_sentences, tokenise
from compalign_ray.errors import InputError
from compalign_ray.inference.folder import ExportedModel, format_of, reading
from compalign_ray.inference.given_texts import Texts, text_columns
from compalign_ray.inference.manifest import GRAMMAR
from compalign_ray.inference.turns import in_turn
from compalign_ray.models.entry import ARCS
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.parsers.syntax import UNKNOWN_TAG
from compalign_ray.models.trees.forest import NONE
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.tasks.brackets import Bracketing
from compalign_ray.tasks.dependencies import DependencyParsing
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.needs import candidates_wanted

CHUNK = 2048
"""Lines or sentences at a time."""
_CPU = torch.device("cpu")


class Parser(ExportedModel):
    """An exported parser, as `api.load_parser` returns it.

    It writes CoNLL-U if it was trained on dependencies, and otherwise a Penn-style tree on each line.

    Attributes:
        language: The code of its treebank's language.
        finds_arcs: Whether its trees are of dependencies, and not of phrases.

    Example:
        >>> api.load_parser("my-parser").finds_arcs
        True
    """

    def _load(self, folder: Path) -> None:
        self.language = self.description["language"]
        if not format_of(self.description).annotated:
            raise InputError(f"{self.location} holds no parser. Give a model that was trained on trees.")
        super()._load(folder)
        self.finds_arcs = self.kind.output == ARCS
        self.candidates = candidates_wanted(self.recipe)
        with reading(GRAMMAR):
            self.grammar = (
                Grammar(**safetensors.numpy.load((folder / GRAMMAR).read_bytes())) if self.candidates else None
            )

    @in_turn
    def parse(self, texts: Texts) -> list[str]:
        """Return the tree of each sentence of `texts`. spaCy finds their words, their ends and their tags.

        Args:
            texts: A list, an array, a Series, or a table with the column `text`. A missing text has no sentences.

        Example:
            >>> first, second = api.load_parser("my-parser").parse(["Dogs bark. Cats sleep."])
            >>> [line.split()[1] for line in second.splitlines() if line[:1].isdigit()]
            ['Cats', 'sleep', '.']
        """
        (texts,) = text_columns([texts], ["text"])
        texts = list(map(self.normalised, texts))
        tokeniser = tokeniser_of(self.language)
        tokens = tokenise(pa.array(texts, pa.large_string()), "plain", tokeniser, SILENT).to_pylist() if texts else []
        sentences = [sentence for words in tokens for sentence in split_sentences(words, MAX_WORDS)]
        return self._written(self._tagged(sentences, SILENT, keep=False))

    def parse_stream(self, stream: IO[bytes], place: str, encoding: str, *, is_conllu: bool) -> Iterator[str]:
        """Parse plain lines or CoNLL-U. That keeps its words, and its tags if the parser was trained on given ones."""
        lines = (
            (n, line.rstrip("\r\n")) for n, line in enumerate(text_lines(stream, place, encoding), 1) if line.strip()
        )
        while not is_conllu and (chunk := list(islice(lines, CHUNK))):
            yield from self.parse([line for _, line in chunk])
        sentences = conllu.sentences(lines, place)
        while given := list(islice(sentences, CHUNK)):
            for sentence in given:
                if not self.finds_arcs and len(sentence.words) > MAX_CHART_WORDS:
                    place = f"{place}, line {sentence.line}"
                    raise InputError(f"{place}: the sentence has over {MAX_CHART_WORDS} words. Split it.")
            bare = [sentence for sentence in given if self.description["tags"] == "predicted" or "_ _" in sentence.tags]
            for sentence, tagged in zip(
                bare, self._tagged([untagged.words for untagged in bare], SILENT, keep=False), strict=True
            ):
                sentence.tags = tagged.tags
            yield from self._written(given)

    def dependencies(self, texts: list[list[str]], reporter: Reporter, *, keep: bool) -> Dependencies:
        """Parse texts that are already tokens, for a tree network."""
        if not self.finds_arcs:
            raise InputError("task.parser: this parser finds brackets. Give an exported transition-parser.")
        parts = [split_sentences(words, MAX_WORDS) for words in texts]
        sentences = self._tagged(list(chain(*parts)), reporter, keep=keep)
        arcs = iter(self._arcs(sentences))
        heads: list[int] = []
        for count in map(len, parts):
            joined = next(arcs)[:, 0].tolist()
            for part in islice(arcs, count - 1):
                joined += np.where(part[:, 0] == NONE, joined.index(NONE), part[:, 0] + len(joined)).tolist()
            heads += joined
        classes = [word_class(tag.partition(" ")[0]) for sentence in sentences for tag in sentence.tags]
        return Dependencies(np.array(heads, np.int32), np.array(classes, np.int32))

    def _tagged(self, sentences: list[list[str]], reporter: Reporter, *, keep: bool) -> list[conllu.Sentence]:
        read = [list(map(self.normalised, words)) for words in sentences]
        tags = iter(predict_tags(read, self.language, reporter, keep=keep) if sentences else ())
        return [conllu.plain_sentence(words, list(islice(tags, len(words)))) for words in sentences]

    def _examples(self, sentences: list[conllu.Sentence], tags: list[str]) -> dict[str, Examples]:
        words = [list(map(self.normalised, sentence.words)) for sentence in sentences]
        tokens = np.array([self.word_id(word) for word in chain(*words)], np.int32)
        lengths = np.array([[len(sentence.words)] for sentence in sentences])
        examples = Examples(tokens, lengths, np.zeros(len(sentences)), syntax=untreed(tags, self.shape.inventory))
        unknown = [tags[token] for token in np.flatnonzero(examples.tagged.tags == UNKNOWN_TAG)]
        if self.description["tags"] == "given" and len(unknown) > 0.9 * len(tags) and len(set(unknown)) > 2:
            raise InputError(
                f"This parser knows tags such as {self.shape.inventory.tag_names[1]!r}, but not {unknown[0]!r} and "
                f"most others from {' '.join(sentences[0].words)[:40]!r} on. Give CoNLL-U with its own tags, or with _ "
                "in both columns to get spaCy's; to read raw text, train it with `task.tags: predicted`."
            )
        if self.grammar:
            examples = with_candidates(examples, self.grammar, self.candidates, SILENT, keep=False)
        return {"new": self.with_inputs(examples, [" ".join(sentence) for sentence in words], words)}

    def _arcs(self, sentences: list[conllu.Sentence]) -> list[np.ndarray]:
        splits = self._examples(sentences, [tag for sentence in sentences for tag in sentence.tags])
        task = DependencyParsing(splits, self.shape, self.recipe, _CPU)
        arcs = np.concatenate([self.network.predict(batch) for batch in task.batches("new", None)])
        return np.split(arcs, splits["new"].starts.ravel()[1:])

    def _written(self, sentences: list[conllu.Sentence]) -> list[str]:
        if not sentences:
            return []
        if self.finds_arcs:
            pairs = zip(sentences, self._arcs(sentences), strict=True)
            return [
                sentence.with_arcs(arcs[:, 0].tolist(), [self.labels[r] for r in arcs[:, 1]])
                for sentence, arcs in pairs
            ]
        trees = [Bracketed(0, sentence.words, [*map(conllu.finest, sentence.tags)]) for sentence in sentences]
        splits = self._examples(sentences, [tag for tree in trees for tag in tree.tags])
        task = Bracketing(splits, self.shape, self.recipe, _CPU)
        outputs = [self.network.predict(batch) for batch in task.batches("new", None)]
        for sentence, start, end, category in task.brackets("new", outputs).tolist():
            trees[sentence].brackets.append((start, end, self.labels[category]))
        return [f"{tree}\n" for tree in trees]
