"""A batch that is padded to a static shape gives the losses and gradients that it gives packed."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from compalign_ray.encoders.files import locate
from compalign_ray.encoders.network import load_network
from compalign_ray.models.composers import lstm
from compalign_ray.models.fusion.noise import draw_noise
from compalign_ray.models.kernels import triton_lstm
from compalign_ray.models.shards import NO_ROW, Shards
from compalign_ray.models.transfer import StaticInputs
from compalign_ray.tasks import padding
from compalign_ray.tasks.examples import Examples
from compalign_ray.training.optimizer import AdamW
from compalign_ray.training.screening import operations_of
from compalign_ray.training.setup import build_learner
from tests.encoders.tiny import tiny_encoder
from tests.models.small import PARAMS, SHAPE
from tests.training.learners import CPU, classifier
from tests.training.padded_cases import ADVERSARIAL, CASES, RANDOM_CASES

META = torch.device("meta")


def padded(padder, batch, device=CPU):
    return padder.batch(StaticInputs(padder.arrays(batch, padder.times[0]), device).tensors)


def assert_padding_changes_nothing(learner, monkeypatch):
    gradients = []

    def keep(optimizer, _):
        gradients.append([parameter.grad for parameter in optimizer.parameters])
        learner.model.zero_grad()

    monkeypatch.setattr(AdamW, "step", keep)
    padder = learner.task.padder()
    full, *_, short = learner.task.host_batches(np.random.default_rng(0))
    assert len(short.labels) < padder.examples
    for batch in (full, short):
        expected = learner.step(batch), gradients.copy()
        gradients.clear()
        assert_close((learner.step(padded(padder, batch)), gradients), expected, rtol=1e-4, atol=2e-5)
        gradients.clear()


@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
def test_padding_changes_no_measure_and_no_gradient(name, changes, monkeypatch):
    assert_padding_changes_nothing(classifier(name, **changes), monkeypatch)


@pytest.mark.parametrize("name", ["lstm", "lstm-classify"])
def test_nor_does_it_in_the_form_that_the_triton_kernel_takes(name, monkeypatch):
    monkeypatch.setattr(triton_lstm, "kernel_suits", lambda *_: True)
    monkeypatch.setattr(triton_lstm, "recur_padded", triton_lstm.recur_plainly)
    assert_padding_changes_nothing(classifier(name, layers=2, clip=0.01), monkeypatch)


@pytest.mark.parametrize("name", ["lstm-classify", "bilstm-max"])
def test_the_triton_kernels_groups_of_like_length_train_and_score_as_the_cpus_kernels_do(name, monkeypatch):
    expected = classifier(name, layers=2).advance(1)
    monkeypatch.setattr(lstm, "uses_kernels", lambda _: False)
    monkeypatch.setitem(lstm.SCORING_TOKENS, "cpu", 30)
    monkeypatch.setattr(lstm.LSTM, "_packed", None)
    monkeypatch.setattr(triton_lstm, "kernel_suits", lambda *_: True)
    monkeypatch.setattr(triton_lstm, "recur_padded", triton_lstm.recur_plainly)
    epoch = classifier(name, layers=2).advance(1)
    assert_close(epoch.measures, expected.measures, rtol=1e-5, atol=0)
    assert_close(epoch.dev.examples["probabilities"], expected.dev.examples["probabilities"])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "electra", "mpnet"])
def test_nor_does_it_in_fine_tuning(family, tmp_path, monkeypatch):
    load = partial(load_network, locate(str(tiny_encoder(tmp_path, family=family))))
    learner = classifier("fine-tune", encoder=load, input_noise=ADVERSARIAL, pairing="siamese")
    assert learner.model.capturable
    learner.model.eval()
    assert_padding_changes_nothing(learner, monkeypatch)


def test_matched_noise_takes_no_statistic_from_padding():
    learner = classifier("align-attention-shared")
    *_, short = learner.task.host_batches(np.random.default_rng(0))
    draws = []
    for batch in (short, padded(learner.task.padder(), short)):
        latents = learner.model.latents(batch)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "randn_like", torch.ones_like)
            draws.append(draw_noise({"kind": "matched"}, latents.values, latents.shares)[0])
    assert_close(*draws)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), [*CASES[5:], *RANDOM_CASES], ids=str)
def test_a_padded_step_involves_no_host_and_is_the_same_for_any_batch(name, changes):
    """Nothing on `meta` has a value, so a step that looks at one raises, even through numpy."""
    learner = classifier(name, longest=3, **changes)
    padder = learner.task.padder()
    learner.model.to(META)
    for view in learner.model.views.tables:
        if hasattr(view, "matrix"):
            view.matrix = view.matrix.to(META)
    learner = type(learner)(learner.model, learner.task, learner.settings, seed=0)
    batches = [padded(padder, batch, META) for batch in padder.samples[:2]]
    first, second = (operations_of(partial(learner.step, batch), META) for batch in batches)
    assert first == second
    assert first[-1][0] is torch.ops.aten._fused_adamw_.default


def corpus_task(lengths, batch_size):
    rng = np.random.default_rng(0)
    tokens = rng.zipf(1.3, lengths.sum()) % 50_000
    examples = Examples(tokens, lengths[:, None], rng.integers(3, size=len(lengths)))
    params = {**PARAMS, "model": "cnn", "views": "L", "batch_size": batch_size}
    return build_learner(params, 0, SHAPE, {"train": examples}, {}, CPU).task


@pytest.mark.parametrize(
    ("median", "spread", "batch_size"), [(175, 0.6, 64), (11, 0.5, 64), (11, 0.5, 8), (30, 1.0, 256)], ids=str
)
def test_a_few_shapes_hold_nearly_all_batches_with_little_more_padding_than_they_need(median, spread, batch_size):
    lengths = np.random.default_rng(0).lognormal(np.log(median), spread, 4000).astype(np.int64) + 1
    task = corpus_task(lengths, batch_size)
    padder = task.padder()
    batches = list(task.host_batches(np.random.default_rng(1)))
    held = [(batch, time) for batch in batches if (time := padder.time_for(batch))]
    assert len(padder.times) <= padding.MOST_SHAPES
    assert len(held) >= 0.93 * len(batches)
    assert sum(time for _, time in held) < 1.35 * sum(batch.texts.lengths.max() for batch, _ in held)
    layouts = {str([(a.shape, a.dtype) for a in padder.arrays(*pair).values()]) for pair in held}
    assert len(layouts) == len({time for _, time in held})


def test_one_huge_text_sets_no_shape():
    task = corpus_task(np.array([20] * 199 + [30_000]), 64)
    padder = task.padder()
    assert padder.times == [20]
    assert sorted(map(bool, map(padder.time_for, task.host_batches(np.random.default_rng(0))))) == [0, 1, 1, 1]


def test_rows_come_from_a_devices_copy_as_they_do_from_the_host():
    whole = np.arange(1, 61, dtype=np.float16).reshape(20, 3)
    labelled, unlabelled = Shards(np.split(whole[:12], [5, 5])), Shards([whole[12:]])
    rows = np.array([19, NO_ROW, 0, 11, 12, 5, 4])
    expected = torch.from_numpy((labelled + unlabelled).take(rows))
    for view in (labelled, unlabelled):
        # While one of the two is on the host, a batch brings the rows themselves.
        assert (labelled + unlabelled).request(rows, CPU).ndim == 2
        view.on_card = [view._joined_on(CPU)]
    joined = labelled + unlabelled
    assert joined.request(rows, CPU) is rows
    assert joined.request(rows, META).ndim == 2
    assert_close(joined.vectors(torch.from_numpy(rows)), expected)
