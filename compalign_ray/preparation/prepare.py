"""Everything that trials need of the corpus and the vectors, made before Ray starts."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from compalign_ray.corpora.corpus import Corpus, load_corpus
from compalign_ray.corpora.features.fitting import fit_coder
from compalign_ray.corpora.rows import text_columns
from compalign_ray.corpora.splitting import related
from compalign_ray.corpora.tokens.annotation import with_candidates
from compalign_ray.corpora.tokens.encoding import Encoded, encode, fold_case
from compalign_ray.corpora.tokens.reader import Parse
from compalign_ray.corpora.tracing import origins
from compalign_ray.inference.parser import Parser
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.inputs import DOC2VEC, ENCODER, LEARNED, TOKENS
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.taggers.frames import NO_PREDICATE, Frames
from compalign_ray.preparation.encoder_sources import EncoderSources
from compalign_ray.preparation.split_inputs import SplitInputs
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.schema import Space
from compalign_ray.space.task_set import in_task
from compalign_ray.store.study import GROUP, POSITION, PREDICATE, SENTENCE, SLICE, WORD
from compalign_ray.store.vectors import NO_STORE, VectorStore
from compalign_ray.tasks.needs import candidates_wanted, structure_of
from compalign_ray.tasks.shape import Shape
from compalign_ray.vectors.shared_sources import SharedSources


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    variants: dict[str, Variant]
    sources: EncoderSources

    def shared_bytes(self) -> int:
        """Count the bytes that go into the object store, without what the encoding stage adds."""
        splits = (split for variant in self.variants.values() for split in variant.data.splits.values())
        views = (view for variant in self.variants.values() for view in variant.views.values())
        return sum(split.nbytes for split in splits) + sum(view.matrix.nbytes for view in views)

    def encoded_bytes(self) -> int:
        return sum(variant.encoded_bytes() for variant in self.variants.values())

    def test_texts(self) -> bytes:
        """Return the start of each test example, where it stands, and its slices and its group, as Parquet."""
        rows = self.corpus.splits["test"]
        buffer = io.BytesIO()
        slices = {name: rows[name] for name in rows.column_names if name.startswith(SLICE)}
        groups = {GROUP: related(rows["group"].to_pylist())} if "group" in rows.column_names else {}
        table = pa.table({"text": text_starts(rows), **origins(rows), **slices, **groups})
        frames = next(iter(self.variants.values())).data.splits["test"].frames
        pq.write_table(_by_token(table, frames, rows["words"]) if frames else table, buffer)
        return buffer.getvalue()

    def test_hashes(self) -> dict[str, str]:
        hashes = {}
        for preprocess, variant in self.variants.items():
            hashes[preprocess] = variant.data.content_hash("test")
            hashes |= {f"{preprocess}/{name}": value for name, value in variant.test_hashes().items()}
        return hashes


def text_starts(rows: pa.Table) -> pa.ChunkedArray:
    """Return the start of each example's text, or of both its texts."""
    starts = [pc.utf8_slice_codeunits(rows[name], 0, 300) for name in text_columns(rows)]
    return pc.binary_join_element_wise(*starts, " ‖ ")


def _by_token(sentences: pa.Table, frames: Frames, words: pa.ChunkedArray) -> pa.Table:
    """Give each row of the frames its sentence's columns and its own. A sentence in no group is a group itself."""
    columns = {GROUP: frames.row_sentences, SENTENCE: frames.row_sentences + 1}
    if np.any(frames.predicates != NO_PREDICATE):
        columns[PREDICATE] = frames.predicates.repeat(frames.frame_lengths) + 1
    columns |= {POSITION: frames.row_positions + 1, WORD: pc.list_flatten(words).take(frames.row_tokens)}
    repeated = sentences.take(frames.row_sentences)
    return pa.table(columns | dict(zip(repeated.column_names, repeated.columns, strict=True)))


def prepare(
    expansion: Expansion,
    reporter: Reporter,
    store: VectorStore = NO_STORE,
    before: dict[str, Any] | None = None,
    *,
    parse: bool = True,
    inputs: Callable[[Corpus, Encoded, Reporter], SplitInputs] = SplitInputs,
    corpus: Corpus | None = None,
) -> Prepared:
    """`before` is the description that the study's last run left. Views in context are left to `Encodings`.

    Without `parse`, no trees or tags are made. The data can then be counted, but not trained on.
    `inputs` makes what models read beside the tokens. A `corpus` stands in for the space's own.
    """
    space = expansion.space
    recipes = _by_preprocess(expansion)
    sources = EncoderSources(space, before, reporter)
    corpus = corpus or load_corpus(space.task, space.seed, reporter)
    variants = {
        key: _variant(space, corpus, recipes[key], sources, reporter, store, parse, inputs) for key in sorted(recipes)
    }
    return Prepared(corpus, variants, sources)


def shared_sources(tasks: Mapping[str, Sequence[Expansion]], reporter: Reporter) -> SharedSources:
    """Return the `sources` through which `SplitInputs` reads each vector file once for all these tasks' spaces."""

    def all_words() -> list[str]:
        words = []
        for name, expansions in tasks.items():
            with in_task(name):
                for expansion in expansions:
                    corpus = load_corpus(expansion.space.task, expansion.space.seed, reporter)
                    for recipes in _by_preprocess(expansion).values():
                        words += _unparsed(expansion.space, corpus, recipes, reporter).words
        return words

    return SharedSources(all_words)


def _by_preprocess(expansion: Expansion) -> dict[str, list[Recipe]]:
    recipes: dict[str, list[Recipe]] = {}
    for cell in expansion.cells:
        for params in (*cell.trials, *cell.preview):
            recipes.setdefault(params["preprocess"], []).append(Recipe(params))
    return recipes


def _variant(
    space: Space,
    corpus: Corpus,
    recipes: list[Recipe],
    sources: EncoderSources,
    reporter: Reporter,
    store: VectorStore,
    parse: bool,
    make_inputs: Callable[[Corpus, Encoded, Reporter], SplitInputs],
) -> Variant:
    """Make only the inputs that `recipes` read."""
    task = space.task
    frozen = [name for name in space.embeddings if any(name in recipe.frozen_views for recipe in recipes)]
    tuned = [name for name in space.embeddings if any(name in recipe.tuned_encoders for recipe in recipes)]
    # A missing encoder is refused before the texts are tokenised.
    encoders = {
        name: sources.view(name)
        for name in frozen
        if space.embeddings[name].encoder_name is not None and not sources.needs_sentence_transformers(name)
    }
    tuned_views = {name: sources.view(name) for name in tuned}

    if parse:
        data, grammar = _parsed(space, corpus, recipes, reporter)
    else:
        data, grammar = _unparsed(space, corpus, recipes, reporter), None

    inputs = make_inputs(corpus, data, reporter)
    for name in frozen:
        if name in encoders:
            inputs.add_encoder_view(name, encoders[name], sources)
        elif space.embeddings[name].encoder:
            inputs.add_text_view(name, ENCODER, sources.sentence_encoder(name))
        else:
            inputs.add_view(name, space.embeddings[name], space.seed, store)
    for name, view in tuned_views.items():
        inputs.add_pieces(name, view, paired=task.paired)
    if space.confirm.student or any(recipe.entry.inputs.raw_text for recipe in recipes):
        inputs.add_raw_text()
    coder = fit_coder(corpus.splits["train"], task.kind)
    if coder.columns:
        inputs.add_features(coder, corpus)
    shape = Shape(
        kind=task.kind.name,
        classes=len(corpus.labels) or 1,  # a model of a number has one output
        metric=task.metric,
        train_words=data.known["train"],
        median_norms={name: view.median_norm for name, view in inputs.matrices.items()},
        learned_widths=inputs.widths[LEARNED],
        folded=fold_case(data.words),
        text_widths=inputs.widths[ENCODER] | inputs.widths[DOC2VEC],
        token_widths=inputs.widths[TOKENS],
        paired=task.paired,
        inventory=data.inventory,
        feature_width=coder.width,
        text_parts=len(task.text_parts),
    )
    return Variant(
        data,
        inputs.matrices,
        shape,
        grammar,
        inputs.texts,
        inputs.text_views,
        encoders,
        tuned_views,
        inputs.keys,
        task,
        recipes[0].params["preprocess"],
        corpus.blocks(),
        coder,
    )


def _reads_names(recipes: list[Recipe]) -> bool:
    return any(recipe.entry.inputs.label_names for recipe in recipes)


def _unparsed(space: Space, corpus: Corpus, recipes: list[Recipe], reporter: Reporter) -> Encoded:
    untagged = space.task.model_copy(update={"tags": "given"})
    return encode(corpus, recipes[0].params["preprocess"], untagged, reporter, label_names=_reads_names(recipes))


def _parsed(space: Space, corpus: Corpus, recipes: list[Recipe], reporter: Reporter) -> tuple[Encoded, Grammar | None]:
    """Return the tokens with the trees that `recipes` read, and the grammar that proposed any of them."""
    structures = sorted({structure for recipe in recipes if (structure := structure_of(recipe))})
    preprocess = recipes[0].params["preprocess"]
    parser = _own_parser(space, reporter)
    data = encode(corpus, preprocess, space.task, reporter, structures, parser, label_names=_reads_names(recipes))
    candidates = max(map(candidates_wanted, recipes))
    return _with_grammar(data, candidates, reporter) if candidates else (data, None)


def _own_parser(space: Space, reporter: Reporter) -> Parse | None:
    if not space.task.parser:
        return None
    return partial(Parser(fetch(space.task.parser, reporter)).dependencies, reporter=reporter, keep=True)


def _with_grammar(data: Encoded, candidates: int, reporter: Reporter) -> tuple[Encoded, Grammar]:
    """Read a grammar off the training trees, and give every sentence its likeliest trees under it."""
    train = data.splits["train"]
    grammar = Grammar.read_off(train.lengths.ravel(), train.tagged, data.inventory.chains)
    splits = {
        name: with_candidates(examples, grammar, candidates, reporter, keep=True)
        for name, examples in data.splits.items()
    }
    inventory = replace(data.inventory, pairs=int(grammar.pairs.max()) + 1)
    return replace(data, splits=splits, inventory=inventory), grammar
