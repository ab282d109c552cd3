"""Captured steps on a real GPU. Without one, these are skipped."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from compalign_ray.encoders.files import locate
from compalign_ray.encoders.network import load_network
from compalign_ray.training import cuda_graphs
from compalign_ray.training.lane import Lane
from compalign_ray.training.precision import use_precision
from tests.encoders.tiny import tiny_encoder
from tests.training.learners import classifier, take_turns, train
from tests.training.padded_cases import CASES, DROPOUT, RANDOM_CASES

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")]
CARD = torch.device("cuda")


@pytest.fixture(autouse=True, params=["float32", "tf32"])
def precision(request):
    """The first runs LSTMs in cuDNN, and the second in the Triton kernel."""
    use_precision(request.param)
    yield request.param
    use_precision("float32")


def assert_captured(learner):
    assert learner.notes == []
    assert learner.captured.graphs
    assert all(learner.captured.graphs.values())


@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
def test_captured_epochs_give_what_a_cpus_do(name, changes, precision):
    build = partial(classifier, name, lr=0.01, lr_decay=0.5, **changes)
    with Lane(CARD).entered():
        learner = build(device=CARD)
        results = train(learner)
    assert_captured(learner)
    tolerance = 1e-3 if precision == "float32" else 5e-2
    assert_close(results, train(build()), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "electra", "mpnet"])
def test_fine_tuning_is_captured_with_its_dropout(family, precision, tmp_path):
    products = "float32" if precision == "float32" else "bfloat16"
    load = partial(load_network, locate(str(tiny_encoder(tmp_path, family=family))), precision=products)
    for name in ("fine-tune", "quick-tune", "contrastive-tune"):
        learner = classifier(name, CARD, encoder=load, clip=1.0)
        assert learner.advance(1).dev is not None
        assert_captured(learner)


@pytest.mark.parametrize(("name", "changes"), RANDOM_CASES, ids=str)
def test_resumed_trials_on_four_streams_give_what_one_does_alone(name, changes):
    build = partial(classifier, name, CARD, batch_size=2, longest=40, **changes)
    alone = build()
    alone.advance(1)
    checkpoint = alone.dump()
    expected = alone.advance(2)
    turns = {}
    for lane in (Lane(CARD) for _ in range(4)):
        with lane.entered():
            learner = build()
            learner.restore(checkpoint)
            turns[lane] = learner.run_epoch(2)
    for epoch in take_turns(turns):
        assert_close(epoch.measures, expected.measures, rtol=1e-3, atol=1e-3)
    assert_captured(learner)


def test_a_snapshot_holds_the_state_of_its_moment_though_another_thread_reads_it_during_a_capture():
    with Lane(CARD).entered(), ThreadPoolExecutor(1) as writer:
        learner = classifier("cnn", CARD, **DROPOUT)
        learner.advance(1)
        expected = learner.dump()
        snapshots = [learner.snapshot()]
        learner.advance(2)
        written = []

        def work():
            written.append(writer.submit(lambda: snapshots.pop()()).result())
            return torch.ones(1, device=CARD)

        graph, one = cuda_graphs.capture(work, None, CARD)
        graph.replay()
        assert one.item() == 1
    assert written == [expected]


def test_a_token_view_is_on_the_card():
    (table,) = classifier("cnn", CARD, views="K").task.splits["train"].token_views["K"].on_card
    assert table.is_cuda


@pytest.mark.parametrize(
    ("work", "error"),
    [
        (lambda: torch.empty(2**45, device=CARD), torch.OutOfMemoryError),
        (lambda: torch.rand(1, device=CARD).item(), RuntimeError),
    ],
    ids=["out of memory", "a wait"],
)
def test_a_capture_that_fails_leaves_the_process_able_to_train(work, error):
    with Lane(CARD).entered():
        with pytest.raises(error):
            cuda_graphs.capture(work, None, CARD)
        learner = classifier("cnn", CARD, **DROPOUT)
        assert learner.advance(1).dev is not None
    assert_captured(learner)
