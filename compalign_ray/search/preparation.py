"""Everything that trials need of the corpus and the vectors, made before Ray starts."""

import io
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from compalign_ray.corpora.corpus import Corpus, load_corpus, text_columns
from compalign_ray.corpora.encoding import Encoded, encode, fold_case
from compalign_ray.identity import digest
from compalign_ray.progress import Reporter
from compalign_ray.space.expansion import Expansion
from compalign_ray.training.examples import UNLABELLED
from compalign_ray.training.setup import Shape
from compalign_ray.vectors.views import ViewMatrix, build_view


@dataclass(frozen=True)
class Variant:
    """The data under one value of `preprocess`."""

    data: Encoded
    views: dict[str, ViewMatrix]
    shape: Shape

    def search_hashes(self) -> dict[str, str]:
        """Of all that a search trial can see: `train`, `dev`, `view NAME`, and those of unlabelled text."""
        seen, spare = self.data.known["dev"], {}
        if UNLABELLED in self.data.splits:
            rows = slice(seen, self.data.known[UNLABELLED])
            spare = {f"{UNLABELLED} view {name}": digest(view.matrix[rows]) for name, view in self.views.items()}
            spare[UNLABELLED] = self.data.content_hash(UNLABELLED)
        return {
            **spare,
            **{split: self.data.content_hash(split) for split in ("train", "dev")},
            **{f"view {name}": digest(view.matrix[:seen]) for name, view in self.views.items()},
            **{f"view {name}": digest(width) for name, width in self.shape.learned_widths.items()},
        }


@dataclass(frozen=True)
class Prepared:
    corpus: Corpus
    variants: dict[str, Variant]

    def shared_bytes(self) -> int:
        """What goes into the object store."""
        variants = self.variants.values()
        arrays = [
            array for variant in variants for split in variant.data.splits.values() for array in vars(split).values()
        ]
        return sum(array.nbytes for array in (*arrays, *(view.matrix for v in variants for view in v.views.values())))

    def test_texts(self) -> bytes:
        """The start of each test example, as Parquet."""
        rows, buffer = self.corpus.splits["test"], io.BytesIO()
        starts = [pc.utf8_slice_codeunits(rows[name], 0, 300) for name in text_columns(rows)]
        pq.write_table(pa.table({"text": pc.binary_join_element_wise(*starts, " ‖ ")}), buffer)
        return buffer.getvalue()

    def test_hashes(self) -> dict[str, str]:
        hashes = {}
        for preprocess, variant in self.variants.items():
            hashes[preprocess] = variant.data.content_hash("test")
            for name, view in variant.views.items():
                hashes[f"{preprocess}/{name}"] = digest(view.matrix[variant.data.known["dev"] :])
        return hashes


def prepare(expansion: Expansion, reporter: Reporter) -> Prepared:
    space = expansion.space
    corpus = load_corpus(space.task, space.seed, reporter)
    variants = {}
    for preprocess, names in expansion.views_by_preprocess().items():
        data = encode(corpus, preprocess, space.task.language, reporter)
        learned = {name: width for name in names if (width := space.embeddings[name].learn)}
        frozen = [name for name in names if name not in learned]
        views = {name: build_view(name, space.embeddings[name], data, space.seed, reporter) for name in frozen}
        norms = {name: view.median_norm for name, view in views.items()}
        shape = Shape(len(corpus.labels), space.task.metric, data.known["train"], norms, learned, fold_case(data.words))
        variants[preprocess] = Variant(data, views, shape)
    return Prepared(corpus, variants)
