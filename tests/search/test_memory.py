"""How much of a card a trial is thought to need, and what happens when memory runs out."""

from pathlib import Path

import pytest

from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from compalign_ray.search import memory
from compalign_ray.store.records import PARTS
from tests.support import numbers, run_here, tiny_space

EXACT = ("fixed={hidden: 8, latent: 8, batch_size: 32, input_dropout: 0, noise: none}", "samples=1")


@pytest.fixture(autouse=True)
def beside_the_odd_models(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)


def test_the_estimate_grows_with_the_batch_and_with_the_weights(monkeypatch):
    monkeypatch.setattr(memory, "SCORING_BYTES", 0)
    variant = prepare(tiny_space(), SILENT).variants["plain"]

    def needed(**params):
        return memory.card_bytes(variant, {"model": "lstm-classify", "views": "A+B", "hidden": 16, **params})

    one, two, three = (needed(batch_size=size) for size in (32, 64, 96))
    assert two - one == three - two > 0
    recurrent_weights = 2 * 4 * 512 * 512
    assert needed(hidden=512, batch_size=32) - one > 16 * recurrent_weights


@pytest.mark.slow
def test_a_batch_that_does_not_fit_is_taken_in_smaller_steps_with_the_same_result(tmp_path):
    roomy = run_here(tiny_space(*EXACT, "grid.model=['odd_models:slow']"), tmp_path / "roomy")
    space = tiny_space(*EXACT, "grid.model=['odd_models:cramped']")
    cramped = run_here(space, tmp_path / "cramped")
    assert cramped.complete
    losses = [
        [epoch.dev_loss for epoch in snapshot.history(snapshot.trials()[0]).epochs] for snapshot in (roomy, cramped)
    ]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert [epoch.measures[PARTS] for epoch in cramped.history(cramped.trials()[0]).epochs] == [4, 4, 4]
    assert "took each batch in several steps: odd_models:cramped A+B (4 steps)" in (
        (tmp_path / "cramped/report.html").read_text()
    )

    run_here(space, tmp_path / "broken", steps=2)
    assert numbers(run_here(space, tmp_path / "broken")) == numbers(cramped)
