import pyarrow as pa
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.corpus import Corpus
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tokens import tokenising
from compalign_ray.corpora.tokens.encoding import encode
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT

TASK = TaskSpec(format="imdb")
PARTS = [
    "don't",
    "U.S.",
    "cannot",
    "well-made",
    "(a)",
    ":)",
    "3.5km",
    "é",
    "…",
    '"',
    ".",
    "!",
    " ",
    " ",
    "\n",
    "\u00a0",
    "\u0085",
]
SPACY = spacy.blank("en")


def tokens(texts, preprocess="plain", language="en"):
    return tokenising.tokenise(pa.array(texts, pa.large_string()), preprocess, language, SILENT).to_pylist()


def corpus(**splits):
    tables = {name: pa.table({"text": texts, "label": ["a"] * len(texts)}) for name, texts in splits.items()}
    return Corpus(tables, ["a"], [])


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), min_size=1, max_size=4))
def test_tokenising_each_distinct_piece_once_gives_spacys_tokens(texts):
    assert tokens(texts) == [[token.text for token in SPACY(text) if not token.is_space] for text in texts]


def test_other_languages():
    assert tokens(["z.B. hier!"], language="de") == [["z.B.", "hier", "!"]]
    assert tokens(["很好"], language="zh") == [["很", "好"]]
    assert tokens(["iPhoneが届く。 Hello, ที่นี่"], language="xx-chars") == [
        ["iPhone", "が", "届", "く", "。", "Hello", ",", "ที่", "นี่"]
    ]
    with pytest.raises(InputError, match=r"task\.language"):
        tokens(["text"], language="english")


def test_an_endless_run_of_punctuation_is_one_token():
    assert tokens(["wow " + "!?" * 50_000]) == [["wow", "!?" * 50_000]]


@pytest.mark.skipif(not spacy.util.is_package("en_core_web_sm"), reason="spaCy's en_core_web_sm is not installed")
def test_the_thesis_preprocessing():
    text = ["The <i>movies</i> were great,<br />and cost $5!"]
    assert tokens(text, "thesis") == [["the", "movies", "were", "great", "and", "cost", "5"]]
    assert tokens(text, "lemma") == [["the", "movie", "be", "great", "and", "cost", "5"]]


def test_a_missing_tagger_says_how_to_get_it():
    with pytest.raises(InputError, match="python -m spacy download fi_core_news_sm"):
        tokens(["teksti"], "lemma", "fi")


def test_the_cache_is_keyed_by_content(monkeypatch):
    first = encode(corpus(train=["a cached text", "b"]), "plain", TASK, SILENT)
    assert encode(corpus(train=["a cached tex", "tb"]), "plain", TASK, SILENT).words != first.words
    monkeypatch.setattr(tokenising, "tokenise", None)
    assert encode(corpus(train=["a cached text", "b"]), "plain", TASK, SILENT).words == first.words


def test_test_words_come_last_and_an_empty_text_is_one_blank():
    data = encode(corpus(train=["b a", " ", "b ."], dev=["c a"], test=["z b"]), "plain", TASK, SILENT)
    assert data.words == ["", ".", "b", "a", "c", "z"]
    assert data.splits["train"].tokens.tolist() == [2, 3, 0, 2, 1]
    assert data.splits["train"].lengths.ravel().tolist() == [2, 1, 2]
