import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from compalign_ray.metrics import METRICS
from compalign_ray.models.recipe import Recipe
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.items import Items, tokens_at
from compalign_ray.tasks.label import Classification
from compalign_ray.tasks.shape import Shape
from compalign_ray.tasks.tokens import PERIOD

LENGTHS = st.lists(st.integers(1, 40), min_size=1, max_size=12)


def numbered(lengths, labels=None):
    """Each token is its own position, plus 2."""
    lengths = np.array(lengths).reshape(len(lengths), -1)
    labels = np.arange(len(lengths)) % 2 if labels is None else np.array(labels)
    return Examples(np.arange(lengths.sum(), dtype=np.int32) + 2, lengths, labels)


def task(examples, **params):
    recipe = Recipe({"model": "lstm-classify", **params})
    return Classification({"dev": examples}, Shape(2, "accuracy", 0, {}, {}), recipe, torch.device("cpu"))


def spans(examples, items):
    places, lengths = items.take(slice(None))
    tokens = tokens_at(examples, places)
    return [span.tolist() for span in np.split(tokens, np.cumsum(lengths)[:-1])]


@given(LENGTHS, st.integers(1, 15), st.integers(1, 15))
def test_windows_slide_and_the_last_ends_with_the_text(lengths, size, step):
    examples, expected = numbered(lengths), []
    for text in spans(examples, Items.whole(examples)):
        expected += [text[start : start + size] for start in range(0, len(text) - size, step)] + [text[-size:]]
    assert spans(examples, Items.windows(examples, size, step)) == expected


@given(LENGTHS, st.integers(1, 5), st.booleans())
def test_batches_hold_each_text_once_with_its_label(lengths, batch_size, shuffled):
    examples, seen = numbered(lengths), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Classification, "scoring_tokens", 50)
        batches = list(
            task(examples, batch_size=batch_size).batches("dev", np.random.default_rng(0) if shuffled else None)
        )
    for batch in batches:
        texts = np.split(batch.texts.words[batch.texts.index], batch.texts.bounds[1:-1])
        seen += [(text.tolist(), label) for text, label in zip(texts, batch.labels.tolist(), strict=True)]
    assert (sorted(seen) if shuffled else seen) == list(
        zip(spans(examples, Items.whole(examples)), examples.labels, strict=True)
    )


def test_joined_is_sentence_two_a_period_and_sentence_one():
    examples = Examples(np.array([5, 6, 7, 8, 9, 5, 6, 8, PERIOD], np.int32), np.array([[3, 2], [2, 2]]), np.zeros(2))
    assert spans(examples, Items.joined(examples, 5)) == [[8, 9, PERIOD, 5, 6], [8, PERIOD, 5, 6]]


@pytest.mark.parametrize(("vote", "expected"), [("mean", [1, 1]), ("majority", [0, 1])])
def test_windows_vote_and_documents_are_scored(vote, expected):
    # Two weak windows against a sure one; then a tie, which the mean decides.
    windows = torch.tensor([[0.55, 0.45], [0.55, 0.45], [0.01, 0.99], [0.6, 0.4], [0.1, 0.9]])
    result = task(numbered([6, 4], [1, 1]), window=2, vote=vote).evaluate("dev", [windows.log()])
    assert result.examples["prediction"].tolist() == expected
    assert result.score == np.mean(expected)
    assert result.loss == pytest.approx(-np.log([0.63, 0.65]).mean())


@pytest.mark.parametrize(
    ("labels", "predictions", "collapsed"),
    [
        ([0, 1] * 100, [0] * 200, True),
        ([0, 1] * 100, [1] + [0] * 199, True),
        ([0, 1] * 100, [1, 0] * 100, False),
        ([1] + [0] * 199, [1] + [0] * 199, False),
    ],
)
def test_collapsed_is_one_label_and_no_better_than_a_constant(labels, predictions, collapsed):
    assert task(numbered([1] * 200, labels)).evaluate("dev", [torch.eye(2)[predictions]]).collapsed is collapsed


def test_balanced_weights_give_each_class_the_same_total():
    batch = next(
        task(numbered([1] * 4, [0, 0, 0, 1]), class_weights="balanced").batches("dev", np.random.default_rng(0))
    )
    assert batch.class_weights.tolist() == pytest.approx([2 / 3, 2])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=30))
def test_macro_f1_agrees_with_scikit_learn(pairs):
    labels, predictions = np.array(pairs).T
    assert METRICS["macro-f1"](labels, predictions) == pytest.approx(f1_score(labels, predictions, average="macro"))
