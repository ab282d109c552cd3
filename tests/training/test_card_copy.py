"""Predicting on a card that may be full or broken. A second name for the CPU, or `meta`, stands in for the card."""

from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from compalign_ray import api
from compalign_ray.models.composers import lstm
from compalign_ray.training import card_copy, cards
from compalign_ray.training.card_copy import CardCopy, copy_to
from compalign_ray.training.precision import computing_in
from tests.support import run_here, tiny_space
from tests.training.learners import CLASSIFIERS, classifier

CARD, META = torch.device("cpu", 0), torch.device("meta")


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(cards, "local_device", lambda: CARD)


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_copy_has_all_that_a_model_reads_on_its_device_and_the_original_stays(name, monkeypatch):
    monkeypatch.setitem(lstm.SCORING_TOKENS, "meta", 1000)
    original = classifier(name, longest=3)
    before = original.evaluate("dev").loss
    task = classifier(name, META, longest=3).task
    task.attach(copied := copy_to(original.model, META))
    with torch.no_grad():
        assert copied.predict(next(task.batches("dev", None))).is_meta
    assert original.evaluate("dev").loss == before


def test_the_copy_is_made_once_and_computes_in_float32_whatever_the_process_does(card):
    held = CardCopy(torch.nn.Linear(2, 2))
    with computing_in("tf32"):
        first, second = (held.run(lambda *given: (*given, torch.backends.cuda.matmul.allow_tf32)) for _ in range(2))
    assert first == second == (held.on_card, CARD, False)
    assert held.on_card is not held.module


def test_a_fault_of_the_input_is_raised_and_does_not_cost_the_card(card):
    held = CardCopy(torch.nn.Linear(2, 2))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        held.run(lambda module, _: module(torch.ones(3)))
    assert held.run(lambda _, device: device) == CARD


@pytest.mark.slow
def test_predict_gives_the_same_on_a_card_that_works_that_is_full_and_that_breaks(tmp_path, monkeypatch):
    run_here(tiny_space("grid.model=[lstm-classify]", "samples=1", "asha.max_epochs=1"), tmp_path / "study")
    api.export(tmp_path / "study", tmp_path / "model")
    texts = ["a first text", "and another one"]
    expected = api.load_model(tmp_path / "model").predict(texts).probabilities

    full = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.")
    broken = Mock(**{"derive.return_value": (), "predict.side_effect": RuntimeError("CUDA error: launch failure")})
    monkeypatch.setattr(cards, "local_device", lambda: CARD)
    for effect, said in [(copy_to, None), (full, r"\(CUDA out of memory\)"), ([broken], "launch failure")]:
        monkeypatch.setattr(card_copy, "copy_to", copying := Mock(side_effect=effect))
        model = api.load_model(tmp_path / "model")
        with pytest.warns(UserWarning, match=said) if said else nullcontext():
            for _ in range(2):
                np.testing.assert_allclose(model.predict(texts).probabilities, expected, atol=1e-6)
        assert copying.call_count == 1
