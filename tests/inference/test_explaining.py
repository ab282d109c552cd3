"""`--explain`, `--text`, and the forms in which `Predictions` gives its answers."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.errors import InputError
from compalign_ray.inference.explaining import explained
from compalign_ray.inference.lexicon import word_spans
from tests.inference.plain_model import WordSums
from tests.lecture import needs_parser
from tests.support import invoke


def explain(model, *texts):
    return explained(model, [list(texts)], model.answer([list(texts)])).explanations


def test_the_weights_are_those_of_a_model_that_adds_up_its_words():
    model = WordSums(refund=3, card=0.5, thanks=-1)
    found = explain(model, "Card, my card: thanks for the REFUND!", "thanks", "", "?!")
    assert [[(word, round(weight, 6)) for word, weight in row] for row in found] == [
        [("REFUND", 3), ("Card", 1)],
        [("thanks", 1)],
        [],
        [],
    ]


def test_a_long_texts_heaviest_words_are_found_in_few_predictions():
    model = WordSums(w17=3, w1100=2, w1999=1, w500=-1)
    (found,) = explain(model, " ".join(f"w{number}" for number in range(2000)))
    assert [word for word, _ in found] == ["w17", "w1100", "w1999"]
    assert sum(map(len, model.batches)) <= 1 + 4 * 32


def test_a_copy_that_the_model_refuses_has_no_weight():
    assert [word for word, _ in explain(WordSums(refuse=1, now=2), "REFUSE now")[0]] == ["REFUSE"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("I can't 'pay' 5€", ["I", "can't", "pay", "5"]), ("卡丢了😀ok", [*"卡丢了😀", "ok"]), ("हिंदी में", ["हिंदी", "में"])],
)
def test_what_counts_as_a_word(text, words):
    assert [text[start:end] for start, end in word_spans(text)] == words


@given(st.text())
def test_words_do_not_overlap_or_hold_spaces(text):
    spans = word_spans(text)
    bounds = [bound for span in spans for bound in span]
    assert bounds == sorted(bounds)
    assert all(len(text[start:end].split()) == 1 for start, end in spans)


@pytest.mark.slow
@pytest.mark.parametrize(
    "family",
    [
        *("words", "tfidf", "ngrams", "probe", "fine-tuned", "ensemble", "multi-label", "doc2vec"),
        pytest.param("trees", marks=needs_parser),
    ],
)
def test_each_kind_of_model_is_less_sure_without_its_heaviest_word(family, load):
    model = load(family)
    texts = ["not good1 word7 bad2 film nice"]
    result = model.predict(texts, explain=True)
    word, weight = result.explanations[0][0]
    without = model.predict([" ".join(texts[0].replace(word, "").split())]).probabilities[0]
    predicted = [model.labels.index(label) for label in result.labels[0].split("|")]
    before, after = (np.log(p / (1 - p))[predicted].sum() for p in (result.probabilities[0], without))
    assert weight == pytest.approx(before - after, abs=1e-5)
    assert weight > 0


@pytest.mark.slow
@needs_parser
def test_marks_of_entities_and_of_trees_are_no_words(load):
    (words,) = load("entities").predict(["The <e1>dog</e1> causes the <e2>song</e2>."], explain=True).explanations
    assert [word for word, _ in words] == ["causes", "The"]
    assert load("trees").predict(["(2 (2 not) (2 dull))"], explain=True).explanations == [[]]


@pytest.mark.slow
def test_texts_on_the_command_line_are_answered_as_lines_are(released):
    model = released / "models/ngrams"
    expected = invoke("predict", model, "--lines", "--explain", input="good1 word7\n\ntext\n").stdout
    printed = invoke("predict", model, "--explain", "--text", "good1 word7", "--text", "", "--text", "text").stdout
    assert printed == expected
    first = next(csv.DictReader(io.StringIO(printed)))
    assert (first["prediction"], first["explanation"][:7]) == ("positive", "good1 (")
    assert '\n"two\nlines",' in invoke("predict", model, "--text", "two\nlines").stdout
    assert "takes the place of FILE" in invoke("predict", model, "--text", "two", "words", code=2).stderr
    assert "is for labels" in invoke("predict", released / "models/score", "--text", "a", "--explain", code=2).stderr


@pytest.mark.slow
def test_predictions_have_a_length_and_become_a_dataframe(load):
    result = load("ngrams").predict(["good1", None, "zzz qqq"])
    frame = result.to_pandas()
    assert len(result) == len(frame) == 3
    assert frame["prediction"].isna().tolist() == [False, True, True]
    np.testing.assert_array_equal(frame[["p_negative", "p_positive"]], result.probabilities)
    top = load("ngrams").predict(["good1"], top=1, explain=True).to_pandas()
    assert top.columns.tolist() == ["prediction", "explanation", "top_1", "top_1_p"]
    assert top["top_1_p"][0] == result.probabilities[0, 1]
    scores = load("score").predict(["good1", None])
    np.testing.assert_array_equal(scores.to_pandas()["prediction"], [float(scores.labels[0]), np.nan])
    assert load("ngrams").predict([], explain=True, abstain=0.5).to_pandas().shape == (0, 4)


@pytest.mark.slow
def test_a_loaded_model_is_saved_in_its_own_format_and_names_the_way_to_another(load, tmp_path):
    load("ngrams").save(tmp_path / "copy", format="onnx")
    assert (tmp_path / "copy/predict.py").exists()
    with pytest.raises(InputError, match=r"exported as torch.*api\.export\(STUDY, .*format='onnx'"):
        load("words").save(tmp_path / "other", format="onnx")
    with pytest.raises(InputError, match="Did you mean 'onnx'"):
        load("words").save(tmp_path / "other", format="onx")
    assert not (tmp_path / "other").exists()
