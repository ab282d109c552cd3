import gzip
import io
import zipfile

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.vectors import formats
from compalign_ray.vectors.sources import from_file, from_spacy, spellings
from tests.support import DATA, needs_data

WORDS = ["the", "Café", "2", "a\u00a0b", "\u00a0", "New_York"]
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
def test_every_form_gives_the_same_vectors_plain_gzipped_or_zipped(tmp_path, form):
    data = FORMS[form]
    archive = zipped(tmp_path / "v.zip", README=b"about", meta_json=b"{}", model_txt=data)
    for path in (saved(tmp_path / "v", data), saved(tmp_path / "v.gz", gzip.compress(data)), archive):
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
