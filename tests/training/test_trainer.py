"""The trainer, on a model and a task that it has never heard of: trees with a label at every node."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

from compalign_ray.models.base import Loss, Model, Phase
from compalign_ray.tasks.task import Evaluation
from compalign_ray.training.learner import model_weights
from compalign_ray.training.trainer import Trainer, TrainerSettings


def grow(rng, depth):
    """A leaf is a bit; a branch is a pair of trees."""
    return int(rng.integers(2)) if depth == 0 or rng.random() < 0.2 else (grow(rng, depth - 1), grow(rng, depth - 1))


def node_labels(tree):
    """Children first. A branch is true if its left child is and its right child is not."""
    if isinstance(tree, int):
        return [tree]
    left, right = map(node_labels, tree)
    return [*left, *right, int(left[-1] and not right[-1])]


class Trees:
    device = torch.device("cpu")

    def __init__(self):
        rng = np.random.default_rng(0)
        self.splits = {split: [grow(rng, 3) for _ in range(48)] for split in ("train", "dev")}

    def batches(self, split, rng):
        trees = self.splits[split]
        order = range(len(trees)) if rng is None else rng.permutation(len(trees))
        return [[trees[i] for i in order[start : start + 8]] for start in range(0, len(trees), 8)]

    def evaluate(self, split, outputs):
        logits = torch.cat(outputs)
        labels = torch.tensor([label for tree in self.splits[split] for label in node_labels(tree)])
        hits = (logits.argmax(1) == labels).float()
        return Evaluation(hits.mean().item(), nn.functional.cross_entropy(logits, labels).item())


class TreeNetwork(Model):
    def __init__(self):
        super().__init__()
        self.leaves, self.compose, self.label = nn.Embedding(2, 8), nn.Linear(16, 8), nn.Linear(8, 2)
        self.dropout = nn.Dropout(0.05)

    def nodes(self, tree):
        if isinstance(tree, int):
            return [self.leaves.weight[tree]]
        left, right = map(self.nodes, tree)
        return [*left, *right, self.compose(torch.cat([left[-1], right[-1]])).tanh()]

    def predict(self, batch):
        return self.label(self.dropout(torch.stack([node for tree in batch for node in self.nodes(tree)])))

    def phases(self):
        def loss(batch):
            labels = torch.tensor([label for tree in batch for label in node_labels(tree)])
            return Loss(nn.functional.cross_entropy(self.predict(batch), labels), {"nodes": torch.tensor(1.0)})

        return [Phase("nodes", list(self.parameters()), loss)]


def trainer(seed=0, **settings):
    torch.manual_seed(seed)
    return Trainer(TreeNetwork(), Trees(), TrainerSettings(**{"lr": 0.05, **settings}), seed)


def test_it_trains_a_node_labelled_tree_model():
    learner = trainer()
    assert learner.evaluate("dev").score < 0.9
    epochs = [learner.advance(number) for number in range(1, 7)]
    assert epochs[-1].dev.score > 0.99
    assert epochs[-1].measures.keys() == {"loss/nodes", "nodes"}


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adagrad", "average_weights": True}], ids=str)
def test_a_resumed_trainer_ends_with_the_same_bytes(settings):
    unbroken, resumed = (trainer(lr_decay=0.5, clip=1.0, **settings) for _ in range(2))
    unbroken.advance(1)
    resumed.restore(unbroken.dump())
    for learner in (unbroken, resumed):
        learner.advance(2)
    assert resumed.dump() == unbroken.dump()
    assert resumed.lr == 0.025


@pytest.mark.parametrize(("name", "torchs"), [("adamw", torch.optim.AdamW), ("adagrad", torch.optim.Adagrad)])
def test_the_optimiser_is_torchs(name, torchs):
    ours, theirs = trainer(weight_decay=0.1, optimizer=name), trainer()
    optimizer = torchs(theirs.model.parameters(), lr=0.05, weight_decay=0.1)
    for model in (ours.model, theirs.model):
        model.eval()
    for batch in ours.task.batches("train", None):
        ours.step(batch)
        optimizer.zero_grad()
        theirs.phases[0].loss(batch).value.backward()
        optimizer.step()
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict())


def test_averaged_weights_are_scored_and_stored_while_training_goes_on_from_the_latest():
    averaged, plain = trainer(average_weights=True), trainer()
    for epoch in (1, 2):
        steps = []
        take_step = plain.update.optimizers[0].step

        def noting_step(lr, take_step=take_step, steps=steps):
            take_step(lr)
            steps.append(parameters_to_vector(plain.model.parameters()).detach())

        with mock.patch.object(plain.update.optimizers[0], "step", noting_step):
            plain.advance(epoch)
        expected = sum(number * weights for number, weights in enumerate(steps, 1)) / sum(range(len(steps) + 1))
        dev = averaged.advance(epoch).dev
        exported = trainer()
        exported.model.load_state_dict(model_weights(averaged.dump()))
        torch.testing.assert_close(parameters_to_vector(exported.model.parameters()), expected)
        assert dev.loss == exported.evaluate("dev").loss != plain.evaluate("dev").loss


def test_the_seed_decides_the_numbers():
    losses = [trainer(seed).advance(1).dev.loss for seed in (0, 0, 1)]
    assert losses[0] == losses[1] != losses[2]


def test_divergence_is_a_result_and_not_an_error():
    learner = trainer()
    learner.model.label.weight.data[0, 0] = torch.nan
    epoch = learner.advance(1)
    assert epoch.dev is None
    assert "loss/nodes" not in epoch.measures


@pytest.mark.parametrize(
    ("select", "score", "loss", "better"),
    [("score", 0.9, 0.9, True), ("score", 0.8, 0.4, True), ("score", 0.7, 0.1, False), ("loss", 0.7, 0.1, True)],
)
def test_selection(select, score, loss, better):
    assert trainer(select=select).improves(Evaluation(score, loss), 0.8, 0.5) is better
