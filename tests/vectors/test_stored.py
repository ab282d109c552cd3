"""Vectors that a study trained are kept with it."""

import importlib.metadata
import shutil

import gensim.models
import numpy as np
import pyarrow as pa
import pytest

from compalign_ray import api
from compalign_ray.identity import digest
from compalign_ray.inputs.demo import generate
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.store.location import open_files
from compalign_ray.store.vectors import KeptVectors, StoredVectors
from compalign_ray.vectors.sources import from_gensim, spellings
from tests.support import committed, invoke, run_here, tiny_space

KINDS = ["word2vec", "fasttext", "doc2vec"]


def space_of(kind, *changes):
    grid = f"grid={{model: [{'paragraph-vector' if kind == 'doc2vec' else 'sum-of-words'}]}}"
    view = f"embeddings={{V: {{train: {kind}, dim: 4, epochs: 1}}}}"
    return tiny_space(grid, view, "samples=1", "asha.max_epochs=1", *changes)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPALIGN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def train_as_another_cpu(monkeypatch):
    """From now on gensim gives slightly other numbers, as it does under another OPENBLAS_CORETYPE."""
    train = gensim.models.Word2Vec.train
    monkeypatch.setattr(
        gensim.models.Word2Vec, "train", lambda *given, **named: train(*given, **named | {"start_alpha": 0.0251})
    )


def rows_as_released(kind, data, seed):
    options = {"bucket": 200_000} if kind == "fasttext" else {}
    model = (gensim.models.FastText if kind == "fasttext" else gensim.models.Word2Vec)(
        data.sentences("train"), vector_size=4, min_count=2, epochs=1, sg=1, workers=1, seed=seed, **options
    )
    return from_gensim(model.wv, spellings(data.words)).lookup(data.words)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_study_resumes_exports_and_takes_a_new_test_split_on_another_cpu(kind, tmp_path, cache, monkeypatch):
    out = tmp_path / "out"
    first = run_here(space_of(kind), out)
    before = committed(out)
    api.export(out, tmp_path / "here", refit=False)
    (tmp_path / "test.csv").write_text(generate("test.csv", SILENT).read_text().replace("word", "wordy"))
    other_test = space_of(kind, f"task.test={tmp_path}/test.csv")
    expected = prepare(other_test, SILENT).test_hashes()

    shutil.rmtree(cache)
    train_as_another_cpu(monkeypatch)
    assert run_here(space_of(kind), out).complete
    assert committed(out) == before
    api.export(out, tmp_path / "there", refit=False)
    assert api.load_model(tmp_path / "here").files.contents() == api.load_model(tmp_path / "there").files.contents()
    plan = run_here(other_test, out).plan
    assert plan.cells[0].trials == first.plan.cells[0].trials
    assert plan.test_hashes == expected
    assert make_plan(other_test, prepare(other_test, SILENT)).cells[0].trials != plan.cells[0].trials
    assert sorted(path.suffix for path in (out / "vectors").iterdir()) == [".json", ".safetensors"]


@pytest.mark.parametrize("kind", ["word2vec", "fasttext"])
def test_the_rows_are_gensims_own_and_untouched_subwords_take_no_room(kind, tmp_path):
    space = space_of(kind)
    variant = prepare(space, SILENT, KeptVectors(open_files(str(tmp_path)))).variants["plain"]
    np.testing.assert_array_equal(variant.views["V"].matrix, rows_as_released(kind, variant.data, space.space.seed))
    assert sum(path.stat().st_size for path in (tmp_path / "vectors").iterdir()) < 100_000


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_what_the_release_cached_on_another_cpu_is_what_gets_stored(kind, tmp_path, cache, monkeypatch):
    expansion = space_of(kind)
    seed = expansion.space.seed
    first = prepare(expansion, SILENT).variants["plain"]
    spec = {"catalogue": None, "path": None, "pickle": False, "spacy": None, "learn": None, "encoder": None}
    spec |= {"train": kind, "dim": 4, "epochs": 1, "window": 5, "min_count": 2}
    key = (spec, seed, first.data.content_hash("train"), importlib.metadata.version("gensim"))
    if kind == "doc2vec":
        matrix = first.text_views["V"].model.syn1neg
    else:
        matrix = first.views["V"].matrix
        key = (1, key, False, first.data.words)
    shutil.rmtree(cache / "vectors")
    (cache / "vectors").mkdir()
    table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(matrix.ravel(), 4)})
    with pa.ipc.new_file(cache / f"vectors/{digest(*key)[:32]}.arrow", table.schema) as writer:
        writer.write_table(table)

    train_as_another_cpu(monkeypatch)
    files = open_files(str(tmp_path / "out"))
    prepare(expansion, SILENT, KeptVectors(files))
    shutil.rmtree(cache / "vectors")
    stored = prepare(expansion, SILENT, StoredVectors(files)).variants["plain"]
    assert stored.search_hashes() == first.search_hashes()
    assert stored.test_hashes() == first.test_hashes()


def test_of_two_runs_that_train_at_once_both_get_the_first_ones_vectors(bucket):
    store = KeptVectors(open_files(f"{bucket}/study"))
    recipe = {"train": "word2vec"}

    def slower():
        store.get(recipe, lambda: {"vectors": np.ones(2)})
        return {"vectors": np.zeros(2)}

    assert store.get(recipe, slower)["vectors"].tolist() == [1, 1]
    assert store.get(recipe, pytest.fail)["vectors"].tolist() == [1, 1]


@pytest.mark.parametrize("suffix", ["json", "safetensors"])
def test_a_damaged_file_is_named(suffix, tmp_path):
    run_here(space_of("word2vec"), tmp_path / "out")
    (path,) = (tmp_path / "out/vectors").glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert f"{path} is damaged" in invoke("export", tmp_path / "out", tmp_path / "model", code=1).stderr
