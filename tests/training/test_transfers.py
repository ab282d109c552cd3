"""What a training step copies to a GPU and how often it waits for one, counted on the `meta` device."""

from collections import Counter
from functools import partial, partialmethod

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from compalign_ray.encoders import network
from compalign_ray.encoders.files import locate
from compalign_ray.models import fine_tuned
from compalign_ray.models.composers import lstm
from compalign_ray.plugin import own_model
from tests.encoders.tiny import tiny_encoder
from tests.training.learners import CLASSIFIERS, PARSERS, classifier, parser

META = torch.device("meta")
ADVERSARIAL = {"kind": "adversarial", "scale": 0.5}
aten = torch.ops.aten


class Traffic(TorchDispatchMode):
    """Counts what crosses between the host and `meta`. What is read back is zeros.

    An operation whose shape depends on the device's data, such as `nonzero`, raises on `meta` by itself.
    """

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = any(tensor.is_meta for tensor in tensors)
        if func is aten._local_scalar_dense.default and on_device:
            self.counts["waits"] += 1
            return torch.zeros((), dtype=args[0].dtype).item()
        if func is aten._to_copy.default and on_device and kwargs.get("device", META) != META:
            self.counts["waits"] += 1
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        if func is aten._to_copy.default and not on_device and kwargs.get("device") == META:
            self.counts["transfers" if kwargs.get("non_blocking") else "blocking transfers"] += 1
        elif on_device and any(not tensor.is_meta and tensor.ndim for tensor in tensors):
            self.counts["blocking transfers"] += 1  # such as indexing with an array of the host's
        return func(*args, **kwargs)


@pytest.fixture(autouse=True)
def meta_is_like_cuda(monkeypatch):
    for sizes in (lstm.SCORING_TOKENS, fine_tuned.PADDED_PLACES):
        monkeypatch.setitem(sizes, "meta", sizes["cuda"])
    monkeypatch.setattr(torch, "set_flush_denormal", lambda _: None)


def traffic(learner):
    """Count from the making of a training batch to the end of its step."""
    with Traffic() as mode:
        learner.step(next(learner.task.batches("train", np.random.default_rng(0))))
    return dict(mode.counts)


class Mean(torch.nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, vectors, mask):
        return vectors.sum(1) / mask.sum(1, keepdim=True)


entry = own_model(Mean)
CASES = [
    *((name, {}) for name in CLASSIFIERS),
    (f"{__name__}:entry", {"views": "A+L"}),
    ("cnn", {"views": "A+K+T+L", "normalize": True, "tune_embeddings": True, "fusion": "dme", "clip": 1.0}),
    ("tree-rnn", {"phrases": True, "preprocess": "given", "class_weights": "balanced", "input_noise": ADVERSARIAL}),
    ("lstm", {"input_noise": ADVERSARIAL, "window": 2}),
    ("lstm", {"kind": "relation", "input_noise": {"kind": "gumbel", "scale": 0.3}}),
    ("cnn", {"kind": "multi-label", "input_noise": ADVERSARIAL}),
    ("sum-of-words", {"kind": "score", "pairing": "siamese"}),
    ("sentence-encoder", {"input_noise": ADVERSARIAL}),
    ("align-embed-shared", {"unlabelled": True, "views": "A+K", "noise": {"kind": "matched"}}),
    ("align-attention-shared", {"unlabelled": True, "consensus_rate": 0.0}),
]


@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
@pytest.mark.slow
def test_a_classifiers_step_makes_one_transfer_and_never_waits(name, changes):
    # The texts are short, since `meta` runs an LSTM's steps in Python.
    assert traffic(classifier(name, META, longest=3, **changes)) == {"transfers": 1}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "electra", "mpnet"])
def test_so_does_fine_tuning_and_its_ready_mask_changes_nothing(family, tmp_path, monkeypatch):
    load = partial(network.load_network, locate(str(tiny_encoder(tmp_path, family=family))))
    monkeypatch.setitem(fine_tuned.PADDED_PLACES, "meta", 40)
    on_cpu = classifier("fine-tune", encoder=load)
    plain = on_cpu.evaluate("dev").examples["probabilities"]
    with monkeypatch.context() as patch:
        patch.setattr(network.Network, "forward", partialmethod(network.Network.forward, static=True))
        assert_close(on_cpu.evaluate("dev").examples["probabilities"], plain)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # `meta` has none
    for name in ("fine-tune", "contrastive-tune"):
        assert traffic(classifier(name, META, encoder=load, input_noise=ADVERSARIAL, clip=1.0)) == {"transfers": 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_a_parsers_step_makes_few_transfers_and_only_a_search_waits(name, tmp_path):
    expected = {"transition-parser": {"transfers": 4}, "scored-tree-parser": {"transfers": 4, "waits": 1}}
    changes = ("fixed.batch_size=2", "fixed.context_layers=1", "fixed.fusion=consensus-separate")
    learner = parser(name, tmp_path, META, *changes)
    assert traffic(learner) == expected.get(name, {"transfers": 3})


def test_an_array_that_came_with_no_batch_gets_an_asynchronous_copy_of_its_own():
    texts = next(classifier("cnn", META).task.batches("dev", None)).texts
    with Traffic() as mode:
        assert texts.tensor(texts.index) is texts.tensor(texts.index)
        assert texts.tensor(texts.index + 1).shape == texts.index.shape
    assert mode.counts == {"transfers": 1}
