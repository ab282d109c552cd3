"""A batch that is taken in parts gives the step of the whole batch."""

import pytest
import torch
from torch.testing import assert_close

from compalign_ray.tasks import batching
from compalign_ray.training.optimizer import AdamW
from tests.training.learners import CLASSIFIERS, PARSERS, classifier, parser

ADVERSARIAL = {"kind": "adversarial", "scale": 0.5}
CONSENSUS = {"noise": None, "unlabelled": True}
CASES = [
    *((name, {"noise": None}) for name in CLASSIFIERS),
    ("lstm", {"class_weights": "balanced", "window": 4}),
    ("tree-lstm", {"class_weights": "balanced", "phrases": True, "preprocess": "given"}),
    ("cnn", {"phrases": True, "preprocess": "given", "clip": 0.01}),
    ("lstm", {"pairing": "joined"}),
    ("cnn", {"kind": "score", "pairing": "siamese"}),
    ("cnn", {"kind": "multi-label"}),
    ("cnn", {"kind": "regression"}),
    ("cnn", {"kind": "relation"}),
    ("lstm-classify", {"input_noise": ADVERSARIAL, "class_weights": "balanced"}),
    ("align-embed-shared", {**CONSENSUS, "views": "A+K", "class_weights": "balanced"}),
    ("align-attention-separate", {**CONSENSUS, "pairing": "siamese", "class_weights": "balanced"}),
]


@pytest.fixture
def epoch_of(monkeypatch):
    """Run an epoch whose steps change no weight. Return each step's gradients, and the measures."""

    def run(learner, parts):
        steps = []

        def keep(optimizer, _lr):
            steps.append([parameter.grad for parameter in optimizer.parameters])
            learner.model.zero_grad()

        monkeypatch.setattr(AdamW, "step", keep)
        monkeypatch.setattr(torch, "set_flush_denormal", lambda _: None)
        assert learner.divide(parts)
        epoch = learner.advance(1)
        assert len(steps) == learner.task.steps("train") * len(learner.phases)
        return steps, epoch.measures | {"dev": epoch.dev.loss}

    return run


@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
@pytest.mark.slow
def test_parts_give_the_gradient_and_the_measures_of_the_whole_batch(name, changes, epoch_of):
    learner = classifier(name, **changes)
    assert_close(epoch_of(learner, 3), epoch_of(learner, 1), rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_so_they_do_for_parsers(name, tmp_path, epoch_of):
    learner = parser(name, tmp_path)
    # The scored parser's loss adds a mean over merges to a mean over nodes, and no one weight suits both.
    tolerance = 0.02 if name == "scored-tree-parser" else 1e-5
    assert_close(epoch_of(learner, 3), epoch_of(learner, 1), rtol=1e-4, atol=tolerance)


def test_doubling_ends_at_single_examples():
    learner = classifier("cnn", batch_size=6)
    assert [learner.divide(parts) for parts in (2, 4, 8, 16)] == [True, True, True, False]
    assert learner.task.parts == 8
    assert not classifier("cnn", batch_size=1).divide(2)


def test_scoring_batches_shrink_too(monkeypatch):
    monkeypatch.setattr(batching.Batcher, "scoring_tokens", 100)
    learner = classifier("cnn")
    assert len(list(learner.task.batches("dev", None))) == 1
    learner.divide(4)
    # A batch takes no further text once it has a quarter of the tokens.
    assert all(batch.texts.lengths[:-1].sum() < 25 for batch in learner.task.batches("dev", None))


def test_the_gradients_of_a_step_that_failed_are_dropped():
    learner = classifier("cnn")
    learner.phases[0].loss(next(learner.task.batches("train", None))).value.backward()
    learner.divide(2)
    assert all(parameter.grad is None for parameter in learner.model.parameters())
