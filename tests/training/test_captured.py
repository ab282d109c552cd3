"""Steps as graphs, with a stand-in for CUDA's that freezes and replays as those do."""

import gc
import random
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from compalign_ray.encoders.files import locate
from compalign_ray.encoders.network import load_network
from compalign_ray.plugin import own_model
from compalign_ray.tasks import padding
from compalign_ray.training import captured, trainer
from compalign_ray.training.lane import Lane
from tests.encoders.tiny import tiny_encoder
from tests.training import fake_cuda
from tests.training.learners import CPU, classifier, take_turns, train
from tests.training.padded_cases import CASES, DROPOUT, RANDOM_CASES, MaskedMean


@pytest.fixture
def graphs(monkeypatch):
    return fake_cuda.install(monkeypatch)


def eager(learner):
    learner.model.capturable = False
    return learner


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
def test_captured_epochs_give_what_eager_ones_do(name, changes, graphs):
    build = partial(classifier, name, lr=0.01, lr_decay=0.5, **changes)
    learner = build()
    assert_close(train(learner), train(eager(build())), rtol=1e-3, atol=1e-4)
    assert learner.notes == []
    assert graphs.replayed == 1 + 2 * learner.task.steps("train")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "family"),
    [("fine-tune", "bert"), ("fine-tune", "mpnet"), ("quick-tune", "mpnet"), ("contrastive-tune", "bert")],
)
def test_so_does_fine_tuning_on_its_schedule(name, family, graphs, tmp_path):
    def load():
        network = load_network(locate(str(folder)))
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        return network

    folder = tiny_encoder(tmp_path, family=family)
    build = partial(classifier, name, encoder=load, lr=0.01, decay_epochs=2, warmup=0.4, clip=1.0)
    learner = build()
    assert_close(train(learner), train(eager(build())), rtol=1e-3, atol=1e-4)
    assert (learner.notes, graphs.replayed) == ([], 5)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), RANDOM_CASES, ids=str)
def test_replays_draw_what_the_padded_step_would(name, changes, graphs, monkeypatch):
    learner = classifier(name, **changes)
    replayed = train(learner)
    assert (learner.notes, graphs.replayed) == ([], 5)
    uncaptured = classifier(name, **changes)
    monkeypatch.setattr(captured._Graph, "replay", lambda graph: uncaptured.captured._step(graph.inputs))
    uncaptured.captured = captured.CapturedSteps(uncaptured.model, uncaptured.task, uncaptured.update, [])
    assert train(uncaptured) == replayed


@pytest.mark.slow
def test_a_resumed_trial_beside_another_ends_with_the_same_bytes_though_it_captures_at_other_times(graphs):
    build = partial(classifier, "cnn", batch_size=1, longest=40, **DROPOUT)
    unbroken = build()
    unbroken.advance(1)
    shapes = [graph.graph for graph in unbroken.captured.graphs.values()]
    assert len(shapes) == graphs.captured >= 3
    assert len({graph.pool() for graph in shapes}) == 1
    assert next(iter(unbroken.captured.graphs)) == unbroken.task.splits["train"].lengths.max()
    resumed, neighbour = build(), build()
    resumed.restore(unbroken.dump())
    unbroken.advance(2)
    take_turns({Lane(CPU): resumed.run_epoch(2), Lane(CPU): neighbour.run_epoch(1)})
    assert resumed.dump() == unbroken.dump()


def test_batches_that_fit_no_shape_run_eagerly_among_the_others(graphs, monkeypatch):
    monkeypatch.setattr(padding, "MOST_TIME", 8)
    build = partial(classifier, "sum-of-words", batch_size=2)
    assert_close(train(build(), 1), train(eager(build()), 1))
    assert 1 < graphs.replayed < 1 + 6


def test_batches_that_are_all_too_large_need_no_note(graphs, monkeypatch):
    monkeypatch.setattr(padding, "MOST_PLACES", 8)
    learner = classifier("sum-of-words")
    learner.advance(1)
    assert (learner.notes, graphs.captured) == ([], 0)


class Odd(MaskedMean):
    def __init__(self, width, habit):
        super().__init__(width)
        self.habit = habit
        self.calls = 0
        if habit == "normalises":
            self.norm = nn.BatchNorm1d(4)
        if habit == "declines":
            self.capturable = False

    def forward(self, vectors, mask):
        self.calls += 1
        roots = super().forward(vectors, mask)
        under_way = fake_cuda.Graph.under_way
        match self.habit:
            case "reads" if mask.sum() > 0:
                return roots
            case "selects":
                return roots + 0 * vectors[mask].sum()
            case "converts":
                return roots * torch.from_numpy(np.ones(4, np.float32))
            case "counts":
                return roots + 0 * roots.detach().clamp(max=self.calls)
            case "draws" if random.random() < 2:
                return roots
            case "ignores the mask":
                return self.dense(50 * vectors.mean(1))
            case "changes" if under_way:
                return 2 * roots
            case "voids" if under_way:
                roots.sum().item()
            case "fills the card" if under_way:
                raise torch.OutOfMemoryError
        return roots


odd = own_model(Odd, habit="")
REASONS = {
    "reads": "it reads a value on the host",
    "selects": "it reads a value on the host",
    "converts": "it uses a tensor of the host's",
    "counts": "its operations differ between two batches of one shape",
    "draws": "it draws random numbers from Python or numpy",
    "ignores the mask": "its outputs change when a batch is padded further",
    "changes": "a replay and the eager step differ in their losses",
    "voids": "capturing it raised RuntimeError: CUDA error: operation not permitted",
}


@pytest.mark.parametrize("habit", REASONS)
def test_a_step_that_a_graph_cannot_hold_runs_eagerly_and_the_run_says_why(habit, graphs):
    build = partial(classifier, f"{__name__}:odd", habit=habit, batch_size=3, **DROPOUT)
    learner = build()
    assert train(learner) == train(eager(build()))
    (note,) = learner.notes
    assert f"because {REASONS[habit]}" in note
    assert graphs.under_way is None
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("name", "changes"), [("tree-rnn", {}), *((f"{__name__}:odd", {"habit": h}) for h in ("normalises", "declines"))]
)
def test_a_model_that_is_not_declared_capturable_is_not_tried(name, changes, graphs):
    learner = classifier(name, **changes)
    learner.advance(1)
    assert (learner.notes, graphs.captured) == ([], 0)


def test_running_out_of_memory_ends_the_capture_and_changes_nothing_and_parts_then_run_eagerly(graphs):
    learner = classifier(f"{__name__}:odd", habit="fills the card")
    before = learner.dump()
    with pytest.raises(torch.OutOfMemoryError):
        learner.advance(1)
    assert graphs.under_way is None
    assert learner.dump() == before
    assert all(parameter.grad is None for parameter in learner.model.parameters())
    assert learner.divide(2)
    assert learner.advance(1).dev is not None
    assert (learner.notes, graphs.replayed) == ([], 0)


def test_a_captured_trial_that_diverges_stops_early(graphs, monkeypatch):
    monkeypatch.setattr(trainer, "CHECK_EVERY", 2)
    learner = classifier("sum-of-words", batch_size=1)
    learner.model.head.dense.bias.data[0] = torch.nan
    assert learner.advance(1).dev is None
    assert (learner.notes, graphs.replayed) == ([], 1 + 2)


def test_an_epoch_is_priced_from_replays(graphs):
    assert classifier("sum-of-words").time_epoch() > 0
    assert graphs.replayed == 1 + 2


def test_a_trials_graphs_go_with_its_learner_without_waiting_for_the_collector(graphs):
    learner = classifier("sum-of-words")
    learner.advance(1)
    steps = weakref.ref(learner.captured)
    del learner
    assert steps() is None
