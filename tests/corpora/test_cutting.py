"""Raw text is cut as a corpus was, and every token keeps its place."""

import unicodedata
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.tokens.cutting import Cutter
from compalign_ray.errors import InputError
from compalign_ray.inference.passages import Passage, PassageReader

pytestmark = pytest.mark.slow

TWEETS = ["#go I don't like long-term plans .", "#stop we can't pay 3.5 for short-term ones .", "#no won't re-enter"]
TREEBANK = ["I do n't like long - term plans -LRB- sadly -RRB- .", "He said `` it 's 3.5 '' .", "Send an e-mail ."]
MARKS_APART = ["it ' s 3 . 5 .", "he ' s 1 . 2 .", "she ' s 4 . 0 ."]


def learned(sentences):
    return PassageReader.learn([sentence.split() for sentence in sentences], "en")


@pytest.mark.parametrize(
    ("corpus", "text", "words"),
    [
        (TWEETS, "#new: shouldn’t be state-of-the-art, 2.5.", "#new : shouldn't be state-of-the-art , 2.5 ."),
        (TREEBANK, "Don’t (“e-mail”) a far-off friend.", "Do n't -LRB- `` e-mail '' -RRB- a far - off friend ."),
        (MARKS_APART, "That's 9.75 at http://a.b/1.2", "That ' s 9 . 75 at http://a.b/1.2"),
        (["北京 很 大", "我 喜欢 北京"], "我喜欢北京。", "我 喜欢 北京 。"),
    ],
)
def test_a_text_is_cut_and_spelled_as_the_corpus_would_have_it(corpus, text, words):
    reader = PassageReader.load(learned(corpus).dump())
    assert reader.read(text).words == words.split()


def test_accents_are_cut_alike_in_either_form_and_an_emoji_stays_whole():
    text = "Un café. 👩‍👩‍👧👍🏽"
    for form in ("NFC", "NFD"):
        given = unicodedata.normalize(form, text)
        tokens = [unicodedata.normalize("NFC", given[start:end]) for start, end in Cutter("en").bounds(given)]
        assert tokens == ["Un", "café", ".", "👩‍👩‍👧", "👍🏽"]


def test_sentences_are_read_apart_unless_the_corpus_has_several_in_an_example():
    text = "Dogs bark. Cats sleep. Birds sing."
    assert learned(TREEBANK).read(text).lengths == [3, 3, 3]
    assert learned(["Hi . How are you ?"] * 3).read(text).lengths == [6, 3]
    assert learned(TREEBANK).read("word " * 700).lengths == [300, 300, 100]


@given(
    st.sampled_from([TWEETS, TREEBANK, MARKS_APART]).map(tuple).map(cache(learned)),
    st.text(
        st.sampled_from("ab3 \n\u00a0\u200b.-'’\"(#@é\u0301😀\u200d北") | st.characters(codec="utf-8"), max_size=30
    ),
)
def test_the_tokens_cover_all_but_white_space_in_order(reader, text):
    passage = reader.read(text)
    assert "".join(passage.tokens) == "".join(text.split())
    assert all(token.split() == [token] for token in passage.tokens)
    assert sum(passage.lengths) == len(passage.words) == len(passage.bounds)


def test_a_predicate_is_named_by_its_word_and_if_need_be_its_number():
    passage = Passage.of_tokens(["Had", "she", "had", "C#2"])
    assert [passage.name_of(place) for place in range(4)] == ["Had#1", "she", "had#2", "C#2"]
    assert [passage.with_predicate(passage.name_of(place)).predicate for place in range(4)] == [0, 1, 2, 3]
    for name, message in {"had": "2 times .* had#1 or had#2", "had#3": "2 times", "hat": "is no token"}.items():
        with pytest.raises(InputError, match=message):
            passage.with_predicate(name)
