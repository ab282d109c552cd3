import bz2
import gzip
import io
import lzma
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model
from gensim.test.utils import datapath
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.errors import InputError
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.vectors import formats
from compalign_ray.vectors.similarities import read_similarities
from compalign_ray.vectors.sources import from_file, from_spacy, spellings
from tests.support import DATA, Notes, needs_data, run_here, tiny_space

WORDS = ["the", "Café", "2", "a\u00a0b", "\u00a0", "New_York"]
COMPRESSIONS = {"gz": gzip, "bz2": bz2, "XZ": lzma}
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)


def as_text(words=WORDS, vectors=VECTORS, *, header=True, end="\n", gap=" "):
    lines = [gap.join([word, *map(str, row)]) + end for word, row in zip(words, vectors, strict=True)]
    return ((f"{len(words)} {vectors.shape[1]}{end}" if header else "") + "".join(lines)).encode(
        errors="surrogateescape"
    )


def as_binary(words=WORDS, vectors=VECTORS, end=b"\n"):
    keys = (word.encode(errors="surrogateescape") for word in words)
    records = (key + b" " + row.tobytes() + end for key, row in zip(keys, vectors, strict=True))
    return f"{len(words)} {vectors.shape[1]}\n".encode() + b"".join(records)


def lookup(path, words=WORDS, **options):
    return from_file(path, spellings(words), SILENT, **options).lookup(words)


def saved(path, data):
    path.write_bytes(data)
    return path


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name.replace("_", "."), data)
    return path


FORMS = {
    "word2vec text": as_text(),
    "glove": as_text(header=False),
    "trailing spaces": as_text(end=" \n"),
    "windows": b"\xef\xbb\xbf" + as_text(end="\r\n") + b"\r\n",
    "windows glove": b"\xef\xbb\xbf" + as_text(header=False, end="\r\n").rstrip(),
    "tabs": as_text(gap="\t"),
    "binary": as_binary(),
    "binary without newlines": as_binary(end=b""),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors_plain_or_packed(tmp_path, form):
    data = FORMS[form]
    archive = zipped(tmp_path / "v.zip", README=b"about", meta_json=b"{}", model_txt=data)
    packed = [saved(tmp_path / f"v.{suffix}", module.compress(data)) for suffix, module in COMPRESSIONS.items()]
    for path in (saved(tmp_path / "v", data), *packed, archive):
        np.testing.assert_array_equal(lookup(path), VECTORS)


@pytest.mark.parametrize("binary", [False, True])
def test_what_gensim_writes_is_read_as_gensim_reads_it(tmp_path, binary):
    keyed = KeyedVectors(5)
    keyed.add_vectors(WORDS, VECTORS)
    keyed.save_word2vec_format(tmp_path / "v", binary=binary)
    np.testing.assert_array_equal(
        lookup(tmp_path / "v"), KeyedVectors.load_word2vec_format(tmp_path / "v", binary=binary)[WORDS]
    )


@pytest.mark.parametrize("write", [as_text, as_binary])
def test_odd_keys(tmp_path, write):
    words = ["film_NOUN", " ", "caf\udcc3", "good", "good", "film_VERB"]
    found = lookup(saved(tmp_path / "v", write(words)), [" ", "good", "Good", "film", "film_VERB", "absent"])
    np.testing.assert_array_equal(found, [*VECTORS[[1, 3, 3, 0, 5]], np.zeros(5)])


def test_a_key_with_spaces_is_not_its_first_word(tmp_path):
    path = saved(tmp_path / "v", as_text([". . .", ".", "at a@b.com", "at", "x", "y"], header=False))
    np.testing.assert_array_equal(lookup(path, [". . .", ".", "at"]), VECTORS[[0, 1, 3]])


KEYS = st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Zs"], exclude_characters="\ufeff"), min_size=1, max_size=6
)


@given(st.lists(KEYS, min_size=1, max_size=8, unique=True), st.integers(2, 40), st.booleans(), st.integers(1, 50))
def test_any_file_is_read_back_whatever_the_block_size(words, dim, binary, block):
    vectors = np.random.default_rng(dim).normal(size=(len(words), dim)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formats, "_BLOCK", block)
        stream = formats.open_stream(
            io.BufferedReader(io.BytesIO((as_binary if binary else as_text)(words, vectors))), "v"
        )
        records = [(key.decode(), stream.parse(number, data).tolist()) for number, key, data in stream.records]
    assert records == list(zip(words, vectors.tolist(), strict=True))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a 1.0 2.0 3.0\nb 1.0 2.0\nc 1.0 2.0 3.0\n", "line 2: the line has 2 numbers"),
        (b"a 1.0 2.0 3.0\nb 1.0 2.0 3.0 4.0\n", "line 2: the line has 4 numbers"),
        (b"2 3\nb 1.0\na 1.0 2.0 3.0\n", "line 2: the line has 1 numbers"),
        (b"3 2\na 1.0 2.0\nb 1.0 2.0\n", "line 3: the file ends after 2 vectors"),
        (b"a 1.0 2.0\nthe 1.0 nan\n", "line 2: a value is not a finite number"),
        (b"a 1.0 2.0\nthe 1,0 2,0\n", "line 2: a value is not a finite number"),
        (b"a 1.0 2.0 3.0\nthe 1.0  2.0\n", "line 2: "),
        (as_binary()[:-9], "record 6: the file ends here"),
        (as_binary() + b"more", "more follows"),
        (as_text().decode().encode("utf-16"), "UTF-16"),
        (b"text,label\nhello,a\n", "line 1: this is neither"),
        (as_text(end="\r"), "carriage return"),
        (b"", "line 1: this is neither"),
    ],
)
def test_a_broken_file_is_refused_by_line(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        lookup(saved(tmp_path / "v", data))


def test_archives_that_cannot_be_read(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        lookup(saved(tmp_path / "v.gz", gzip.compress(as_text())[:-20]))
    with pytest.raises(InputError, match=r"2 vector files: d50\.txt, d100\.txt"):
        lookup(zipped(tmp_path / "v.zip", d50_txt=as_text(), d100_txt=as_text()))
    deflate64 = bytearray(zipped(tmp_path / "x.zip", v_txt=as_text()).read_bytes())
    deflate64[deflate64.rindex(b"PK\x01\x02") + 10] = 9
    with pytest.raises(InputError, match="Unpack it first"):
        lookup(saved(tmp_path / "x.zip", deflate64))
    np.testing.assert_array_equal(lookup(zipped(tmp_path / "w.zip", model_txt=b"?", model_bin=as_binary())), VECTORS)


def test_whole_models_give_subwords_and_a_pickle_needs_consent(tmp_path):
    model = FastText([["good", "film", "bad", "film"]] * 5, vector_size=6, min_count=1, bucket=100, workers=1)
    save_facebook_model(model, str(tmp_path / "model.bin"))
    model.save(str(tmp_path / "model.pkl"))
    expected = model.wv[["good", "film", "goodness"]]
    np.testing.assert_allclose(lookup(tmp_path / "model.bin", ["good", "Film", "goodness"]), expected, atol=1e-7)
    with pytest.raises(InputError, match="pickle: true"):
        lookup(tmp_path / "model.pkl")
    np.testing.assert_allclose(
        lookup(tmp_path / "model.pkl", ["good", "Film", "goodness"], pickle=True), expected, atol=1e-7
    )


def test_a_spacy_pipeline(tmp_path):
    import spacy

    pipeline = spacy.blank("en")
    pipeline.to_disk(tmp_path / "bare")
    for word, vector in zip(WORDS, VECTORS, strict=True):
        pipeline.vocab.set_vector(word, vector)
    pipeline.to_disk(tmp_path / "full")
    np.testing.assert_array_equal(from_spacy(str(tmp_path / "full"), set(WORDS)).lookup(WORDS), VECTORS)
    with pytest.raises(InputError, match="no word vectors"):
        from_spacy(str(tmp_path / "bare"), set(WORDS))


@needs_data
@pytest.mark.slow
def test_a_real_binary_file_agrees_with_gensim():
    keyed = KeyedVectors.load_word2vec_format(DATA / "vectors/word2vec.bin.gz", binary=True)
    np.testing.assert_array_equal(lookup(DATA / "vectors/word2vec.bin.gz", keyed.index_to_key), keyed.vectors)


@pytest.mark.parametrize("name", ["lee_fasttext.bin", "lee_fasttext_new.bin"])
def test_fasttexts_older_and_newer_models_load_as_in_gensim_packed_or_not(tmp_path, name):
    path = Path(datapath(name))
    words = ["the", "government", "governmental"]
    expected = load_facebook_vectors(str(path))[words]
    data = path.read_bytes()
    for copy in (path, saved(tmp_path / "m.bin.bz2", bz2.compress(data)), zipped(tmp_path / "m.zip", m_bin=data)):
        np.testing.assert_array_equal(lookup(copy, words), expected)


def test_keys_with_a_namespace_are_warned_of_until_it_is_stripped(tmp_path):
    keys = ["/c/de/good1", "/c/en/good1", "/c/en/bad1", "/c/en/word1", "good1", "word1"]
    path = saved(tmp_path / "v.txt", as_text(keys))
    np.testing.assert_array_equal(lookup(path, ["good1", "bad1"], prefix="/c/en/"), VECTORS[1:3])
    reporter = Notes()
    changes = (f"embeddings={{V: {{path: {path}}}}}", "grid={model: [sum-of-words]}", "samples=1", "confirm.seeds=0")
    run_here(tiny_space(*changes), tmp_path / "out", reporter=reporter)
    (warning,) = (note for note in reporter.notes if note.startswith("embeddings.V"))
    assert re.search(r"""only \d\.\d%.*such as '\S+', .*keys are '/c/de/good1', .*`strip_prefix: "/c/en/"`""", warning)
    variant = prepare(tiny_space(*changes, "embeddings.V.strip_prefix=/c/en/"), SILENT).variants["plain"]
    np.testing.assert_array_equal(variant.views["V"].matrix[variant.data.words.index("bad1")], VECTORS[2])


@pytest.mark.parametrize(
    "content",
    [
        "# word, word, score\ncat\tdog\t9\n\nNew York\tcar\t0.5\n",
        "\ufeffWord 1,Word 2,Human (mean),1\r\ncat,dog,9,8\r\nNew York,car,.5,1\r\n,,,\r\n",
        'cat dog 9e0\n"New York" car 0.5',
        "word1\tword2\tPOS\tSimLex999\tconc\ncat\tdog\tN\t9\t1\nNew York\tcar\tN\t0.5\t2\n",
    ],
)
def test_a_similarity_file_has_three_columns_or_more(tmp_path, content):
    path = saved(tmp_path / "pairs.gz", gzip.compress(content.encode()))
    assert read_similarities(path, "pairs") == [("cat", "dog", 9), ("New York", "car", 0.5)]
    with pytest.raises(InputError, match="pairs, line 2: give two words"):
        read_similarities(saved(tmp_path / "pairs", b"a\tb\t1\nc\td\t2,5\ne\tf\t3\n"), "pairs")
