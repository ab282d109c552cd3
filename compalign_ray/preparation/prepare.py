"""Everything that trials need of the corpus and the vectors, made before Ray starts."""

import io
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from compalign_ray.corpora.corpus import Corpus, load_corpus, text_columns
from compalign_ray.corpora.tokens.annotation import with_candidates
from compalign_ray.corpora.tokens.encoding import Encoded, encode, fold_case, split_texts
from compalign_ray.identity import digest, view_names
from compalign_ray.inference.parser import Parser
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.settings import Params
from compalign_ray.models.views import share
from compalign_ray.progress import Reporter
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.schema import Space
from compalign_ray.store.study import SLICE
from compalign_ray.store.vectors import NO_STORE, VectorStore
from compalign_ray.training.examples import UNLABELLED
from compalign_ray.training.setup import Shape, build_trainer, structure_of
from compalign_ray.training.trainer import Trainer
from compalign_ray.vectors.text_views import TextView, embed_split, open_text_view, text_key
from compalign_ray.vectors.views import ViewMatrix, build_view

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Variant:
    """The data under one value of `preprocess`."""

    data: Encoded
    views: dict[str, ViewMatrix]
    shape: Shape
    text_views: dict[str, TextView]
    text_keys: dict[str, dict[str, list[str]]]
    """By text-level view and split: what its vectors depend on."""
    grammar: Grammar | None

    def search_hashes(self) -> dict[str, str]:
        """Of all that a search trial can see: `train`, `dev`, `view NAME`, trees, and unlabelled text."""
        seen, splits, spare = self.data.known["dev"], self.data.splits, {}
        if UNLABELLED in splits:
            rows = slice(seen, self.data.known[UNLABELLED])
            spare = {f"{UNLABELLED} view {name}": digest(view.matrix[rows]) for name, view in self.views.items()}
            spare[UNLABELLED] = self.data.content_hash(UNLABELLED)
        forests = splits["train"].forests.items()
        return {
            **spare,
            **{split: self.data.content_hash(split) for split in ("train", "dev")},
            **{f"view {name}": digest(view.matrix[:seen]) for name, view in self.views.items()},
            **{f"view {name}": digest(width) for name, width in self.shape.learned_widths.items()},
            **{f"view {name}": digest(keys["train"], keys["dev"]) for name, keys in self.text_keys.items()},
            **{str(key): digest(*own.arrays(), *splits["dev"].forests[key].arrays()) for key, own in forests},
        }

    def test_hashes(self) -> dict[str, str]:
        """Of what only confirm trials see, but for the tokens: by view, and `trees SOURCE`."""
        forests = self.data.splits["test"].forests.items()
        return {
            **{name: digest(view.matrix[self.data.known["dev"] :]) for name, view in self.views.items()},
            **{name: digest(keys["test"]) for name, keys in self.text_keys.items()},
            # Other trees follow from the tokens.
            **{f"trees {key.source}": digest(forest.parents) for key, forest in forests if key.source == "given"},
        }

    def trainer(self, params: Params, seed: int = 0, device: torch.device = CPU) -> Trainer:
        """In this process, with no store and no Ray."""
        matrices = {name: share(self.views[name].matrix, device) for name in view_names(params) if name in self.views}
        return build_trainer(params, seed, self.shape, self.data.splits, matrices, device)


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    variants: dict[str, Variant]

    def shared_bytes(self) -> int:
        """What goes into the object store."""
        return sum(
            sum(split.nbytes for split in v.data.splits.values()) + sum(view.matrix.nbytes for view in v.views.values())
            for v in self.variants.values()
        )

    def test_texts(self) -> bytes:
        """The start of each test example, and the slices that it belongs to, as Parquet."""
        rows, buffer = self.corpus.splits["test"], io.BytesIO()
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
    space, by_preprocess = expansion.space, dict[str, list[Params]]()
    for params in (params for cell in expansion.cells for params in cell.trials):
        by_preprocess.setdefault(params["preprocess"], []).append(params)
    corpus = load_corpus(space.task, space.seed, reporter)
    return Prepared(
        corpus, {key: _variant(space, corpus, by_preprocess[key], reporter, store) for key in sorted(by_preprocess)}
    )


def _variant(space: Space, corpus: Corpus, trials: list[Params], reporter: Reporter, store: VectorStore) -> Variant:
    """Only the views and the trees that `trials` read."""
    used, task = {name for params in trials for name in view_names(params)}, space.task
    specs = {name: spec for name, spec in space.embeddings.items() if name in used}
    parser = (
        partial(Parser(fetch(task.parser, reporter)).dependencies, reporter=reporter, keep=True)
        if task.parser
        else None
    )
    structures = sorted(set(filter(None, map(structure_of, trials))))
    data, grammar = encode(corpus, trials[0]["preprocess"], task, reporter, structures, parser), None
    if k := max(params.get("k_best", 0) for params in trials):
        train = data.splits["train"]
        grammar = Grammar.read_off(train.lengths.ravel(), train.tagged, data.inventory.chains)
        splits = {name: with_candidates(own, grammar, k, reporter, keep=True) for name, own in data.splits.items()}
        data = replace(data, splits=splits, inventory=replace(data.inventory, pairs=int(grammar.pairs.max()) + 1))
    learned = {name: spec.learn for name, spec in specs.items() if spec.learn}
    views = {
        name: build_view(name, spec, data, space.seed, reporter, store)
        for name, spec in specs.items()
        if not (spec.learn or spec.text_kind)
    }
    text_views = {
        n: open_text_view(n, spec, data, space.seed, reporter, store) for n, spec in specs.items() if spec.text_kind
    }
    text_keys: dict[str, dict[str, list[str]]] = {name: {} for name in text_views}
    for split, rows in corpus.splits.items() if text_views else ():
        texts = split_texts(rows)
        vectors = {name: embed_split(view, texts, data, split, reporter) for name, view in text_views.items()}
        data.splits[split] = replace(data.splits[split], text_views=vectors)
        for name, view in text_views.items():
            text_keys[name][split] = text_key(view, texts, data, split)
    shape = Shape(
        classes=len(corpus.labels),
        metric=task.metric,
        train_words=data.known["train"],
        median_norms={name: view.median_norm for name, view in views.items()},
        learned_widths=learned,
        folded=fold_case(data.words),
        text_widths={name: matrix.shape[1] for name, matrix in data.splits["train"].text_views.items()},
        paired=task.paired,
        entities=task.entities,
        inventory=data.inventory,
    )
    return Variant(data, views, shape, text_views, text_keys, grammar)
