"""`quick-tune` and `contrastive-tune`, and the learning rate of every model that tunes an encoder."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from compalign_ray.encoders import blocks, upper_layers
from compalign_ray.encoders.files import locate
from compalign_ray.encoders.network import load_network
from compalign_ray.training.lane import finish
from tests.encoders.tiny import tiny_encoder
from tests.support import tiny_space
from tests.training.learners import classifier, train

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    return partial(load_network, locate(str(tiny_encoder(tmp_path_factory.mktemp("encoder")))))


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "electra", "mpnet", "modernbert"])
def test_the_upper_layer_gets_the_vectors_and_gradients_that_transformers_gives(family, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "ROW_PLACES", 20)
    files = locate(str(tiny_encoder(tmp_path, family=family)))
    ids = torch.randint(5, 20, (7, 13), generator=torch.Generator().manual_seed(0))
    mask = torch.arange(13) < torch.tensor([[3], [13], [1], [7], [7], [2], [12]])
    plain, quick = load_network(files).eval(), load_network(files)
    quick.tune_only_upper_layers(0.5)
    quick.keep_frozen_states(ids, None, mask)

    vectors = [network(ids, None, mask) for network in (plain, quick)]
    assert_close(*vectors)
    for matrix in vectors:
        matrix[:, 0].sum().backward()
    trained = {name: weight.grad for name, weight in quick.named_parameters() if weight.requires_grad}
    expected = {name: weight.grad for name, weight in plain.named_parameters() if ".1." in name}
    assert_close(trained, expected, atol=1e-4, rtol=1e-4)


def test_texts_that_share_rows_never_overlap_and_leave_little_padding():
    for seed in range(20):
        lengths = np.random.default_rng(seed).integers(1, 50, 32)
        rows, starts = blocks._share_rows(lengths)
        places = {
            (row, start + step) for row, start, size in zip(rows, starts, lengths, strict=True) for step in range(size)
        }
        assert len(places) == lengths.sum() > 0.85 * (rows.max() + 1) * (starts + lengths).max()


def test_the_frozen_layer_reads_each_training_text_once_if_there_is_room(load, monkeypatch):
    def passes_and_results():
        learner = classifier("quick-tune", encoder=load, lr=0.01)
        passes = []
        learner.model.encoders[0].transformer.encoder.layer[0].register_forward_hook(lambda *_: passes.append(1))
        results = train(learner)
        return len(passes), results

    passes, results = passes_and_results()
    monkeypatch.setattr(upper_layers, "MOST_KEPT_BYTES", 0)
    more_passes, same_results = passes_and_results()
    # Each of the two epochs scores dev in one pass, and has two training batches.
    assert (passes, more_passes) == (2 + 1, 2 + 4)
    assert_close(same_results, results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["quick-tune", "contrastive-tune"])
def test_a_trial_learns_and_resumes_to_the_same_bits(name, precision, load):
    build = partial(classifier, name, encoder=partial(load, precision=precision), lr=0.01, decay_epochs=8)
    whole, resumed = build(), build()
    before = whole.evaluate("train").loss
    whole.advance(1)
    resumed.restore(whole.dump())
    for epoch in range(2, 9):
        assert resumed.advance(epoch).measures == whole.advance(epoch).measures
    assert resumed.dump() == whole.dump()
    assert whole.evaluate("train").loss < 0.7 * before


def test_a_logit_starts_as_the_cosine_to_its_classs_mean_direction_over_the_temperature(load):
    learner = classifier("contrastive-tune", encoder=load, temperature=0.2)
    (batch,) = learner.task.batches("train", None)
    finish(learner.model.before_epoch(1, lambda: [batch]))

    vectors = load().eval()(*map(torch.from_numpy, batch.pieces[0].padded()))
    directions = vectors / vectors.norm(dim=1, keepdim=True)
    logits = learner.model.predict(batch)
    for label in batch.labels.unique():
        mean = directions[batch.labels == label].mean(0)
        assert_close(logits[:, label], directions @ mean / mean.norm() / 0.2)


@pytest.mark.parametrize(
    ("width", "given", "peak"),
    [(384, {}, 1e-4), (768, {}, 2.5e-5), (768, {"lr_factor": 4}, 1e-4), (768, {"lr": 7e-5}, 7e-5)],
)
def test_the_rate_suits_the_encoders_width_unless_it_is_given(width, given, peak, load):
    def load_as_wide():
        network = load()
        network.layer_width = width
        return network

    learner = classifier("fine-tune", encoder=load_as_wide, **{"lr": None, **given})
    assert learner.settings.lr == pytest.approx(peak)


def test_the_search_keeps_near_that_rate():
    changes = ("embeddings={E: {encoder: any}}", "grid={model: [fine-tune]}", "search={}", "fixed={}", "sampler=sobol")
    (cell,) = tiny_space(*changes, "samples=5").cells
    factors = [trial["lr_factor"] for trial in cell.trials]
    assert {trial["lr"] for trial in cell.trials} == {None}
    assert factors[0] == 1 and 0.5 <= min(factors) < 1 < max(factors) <= 2
    own_range = "overrides=[{where: {model: fine-tune}, set: {lr: {loguniform: [1e-5, 9e-5]}}}]"
    (cell,) = tiny_space(*changes, own_range).cells
    assert list(cell.ranges) == ["lr"]
    assert cell.trials[0]["lr"] == pytest.approx(3e-5) and "lr_factor" not in cell.trials[0]
