"""Everything that trials need of the corpus and the vectors, made before Ray starts."""

import io
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from compalign_ray.corpora.corpus import Corpus, load_corpus, text_columns
from compalign_ray.corpora.tokens.annotation import with_candidates
from compalign_ray.corpora.tokens.encoding import Encoded, encode, fold_case, split_texts
from compalign_ray.corpora.tokens.reader import Parse
from compalign_ray.inference.parser import Parser
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.schema import Space
from compalign_ray.store.study import SLICE
from compalign_ray.store.vectors import NO_STORE, VectorStore
from compalign_ray.tasks.needs import candidates_wanted, structure_of
from compalign_ray.tasks.shape import Shape
from compalign_ray.vectors.text_views import embed_split, open_text_view, text_key
from compalign_ray.vectors.views import build_view


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    variants: dict[str, Variant]

    def shared_bytes(self) -> int:
        """Count the bytes that go into the object store."""
        splits = (split for variant in self.variants.values() for split in variant.data.splits.values())
        views = (view for variant in self.variants.values() for view in variant.views.values())
        return sum(split.nbytes for split in splits) + sum(view.matrix.nbytes for view in views)

    def test_texts(self) -> bytes:
        """Return the start of each test example, and the slices that it belongs to, as Parquet."""
        rows = self.corpus.splits["test"]
        buffer = io.BytesIO()
        starts = [pc.utf8_slice_codeunits(rows[name], 0, 300) for name in text_columns(rows)]
        slices = {name: rows[name] for name in rows.column_names if name.startswith(SLICE)}
        pq.write_table(pa.table({"text": pc.binary_join_element_wise(*starts, " ‖ "), **slices}), buffer)
        return buffer.getvalue()

    def test_hashes(self) -> dict[str, str]:
        hashes = {}
        for preprocess, variant in self.variants.items():
            hashes[preprocess] = variant.data.content_hash("test")
            hashes |= {f"{preprocess}/{name}": value for name, value in variant.test_hashes().items()}
        return hashes


def prepare(expansion: Expansion, reporter: Reporter, store: VectorStore = NO_STORE) -> Prepared:
    space = expansion.space
    recipes: dict[str, list[Recipe]] = {}
    for cell in expansion.cells:
        for params in cell.trials:
            recipes.setdefault(params["preprocess"], []).append(Recipe(params))
    corpus = load_corpus(space.task, space.seed, reporter)
    return Prepared(corpus, {key: _variant(space, corpus, recipes[key], reporter, store) for key in sorted(recipes)})


def _variant(space: Space, corpus: Corpus, recipes: list[Recipe], reporter: Reporter, store: VectorStore) -> Variant:
    """Make only the views and the trees that `recipes` read."""
    task = space.task
    structures = sorted({structure for recipe in recipes if (structure := structure_of(recipe))})
    data = encode(corpus, recipes[0].params["preprocess"], task, reporter, structures, _own_parser(space, reporter))
    grammar = None
    if candidates := max(map(candidates_wanted, recipes)):
        data, grammar = _with_grammar(data, candidates, reporter)

    used = {name for recipe in recipes for name in recipe.views}
    specs = {name: spec for name, spec in space.embeddings.items() if name in used}
    views = {}
    text_views = {}
    for name, spec in specs.items():
        if spec.text_kind:
            text_views[name] = open_text_view(name, spec, data, space.seed, reporter, store)
        elif not spec.learn:
            views[name] = build_view(name, spec, data, space.seed, reporter, store)
    text_keys: dict[str, dict[str, list[str]]] = {name: {} for name in text_views}
    for split, rows in corpus.splits.items() if text_views else ():
        texts = split_texts(rows)
        vectors = {name: embed_split(view, texts, data, split, reporter) for name, view in text_views.items()}
        data.splits[split] = replace(data.splits[split], text_views=vectors)
        for name, view in text_views.items():
            text_keys[name][split] = text_key(view, texts, data, split)
    shape = Shape(
        kind=task.kind.name,
        classes=len(corpus.labels),
        metric=task.metric,
        train_words=data.known["train"],
        median_norms={name: view.median_norm for name, view in views.items()},
        learned_widths={name: spec.learn for name, spec in specs.items() if spec.learn},
        folded=fold_case(data.words),
        text_widths={name: matrix.shape[1] for name, matrix in data.splits["train"].text_views.items()},
        paired=task.paired,
        inventory=data.inventory,
    )
    return Variant(data, views, shape, text_views, text_keys, grammar)


def _own_parser(space: Space, reporter: Reporter) -> Parse | None:
    if not space.task.parser:
        return None
    return partial(Parser(fetch(space.task.parser, reporter)).dependencies, reporter=reporter, keep=True)


def _with_grammar(data: Encoded, candidates: int, reporter: Reporter) -> tuple[Encoded, Grammar]:
    """Read a grammar off the training trees, and give every sentence its likeliest trees under it."""
    train = data.splits["train"]
    grammar = Grammar.read_off(train.lengths.ravel(), train.tagged, data.inventory.chains)
    splits = {name: with_candidates(own, grammar, candidates, reporter, keep=True) for name, own in data.splits.items()}
    inventory = replace(data.inventory, pairs=int(grammar.pairs.max()) + 1)
    return replace(data, splits=splits, inventory=inventory), grammar
