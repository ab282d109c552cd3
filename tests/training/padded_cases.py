"""The trials whose steps must be capturable, as arguments of `learners.classifier`."""

import torch

from compalign_ray.plugin import own_fusion, own_model, own_noise
from tests.models.small import THESIS_MODELS


class MaskedMean(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.dense = torch.nn.Linear(width, 4)

    def forward(self, vectors, mask):
        return self.dense(vectors.sum(1) / mask.sum(1, keepdim=True))


class SquashedSum(torch.nn.Module):
    def __init__(self, widths):
        super().__init__()
        self.maps = torch.nn.ModuleList(torch.nn.Linear(width, 4) for width in widths)

    def forward(self, views):
        return sum(project(view).tanh() for project, view in zip(self.maps, views, strict=True))


masked_mean = own_model(MaskedMean)
squashed_sum = own_fusion(SquashedSum)
uniform = own_noise(lambda vectors: vectors + torch.rand_like(vectors))
ADVERSARIAL = {"kind": "adversarial", "scale": 0.5}
PHRASES = {"phrases": True, "preprocess": "given"}
CASES = [
    *((name, {"noise": None}) for name in THESIS_MODELS),
    ("lstm-classify", {"attention": "linear", "layers": 2, "clip": 0.01, "class_weights": "balanced"}),
    ("lstm", {"layers": 2, "window": 4, "input_noise": ADVERSARIAL, "fusion": "average", "features": 5}),
    ("lstm", {"kind": "relation", "fusion": "svd"}),
    ("bilstm-max", {"kind": "regression", "pairing": "joined", "views": "A+K+T", "fusion": "gcca"}),
    ("cnn", {"views": "A+K+T+L", "normalize": True, "tune_embeddings": True, "fusion": "dme"}),
    ("cnn", {"kind": "multi-label", "input_noise": ADVERSARIAL, "fusion": "kcca", "kcca_landmarks": 8}),
    ("cnn", {"kind": "relation", "input_noise": ADVERSARIAL, "fusion": "dcca", "dcca_steps": 1}),
    ("sum-of-words", {"kind": "score", "pairing": "siamese", "views": "A+T", "features": 5}),
    ("sum-of-words", {**PHRASES, "class_weights": "balanced", "fusion": "consensus-shared", "noise": None}),
    ("align-embed-shared", {"unlabelled": True, "views": "A+K", "noise": None, "adversary": "negate"}),
    ("align-attention-shared", {**PHRASES, "unlabelled": True, "noise": None, "input_noise": ADVERSARIAL}),
    (f"{__name__}:masked_mean", {"views": "A+L", "fusion": f"{__name__}:squashed_sum"}),
]
"""These draw no random number, so their padded and packed steps must give the same."""
DROPOUT = {"dropout": 0.2, "input_dropout": 0.2}
RANDOM_CASES = [
    ("align-embed-separate", {**DROPOUT, "noise": {"kind": "matched"}, "input_noise": {"kind": "gumbel", "scale": 1}}),
    ("align-attention-separate", {**DROPOUT, "views": "A+K", "noise": {"kind": "rayleigh", "variance": 2.0}}),
    ("sum-of-words", {"input_noise": {"kind": f"{__name__}:uniform"}}),
    ("cnn", {**DROPOUT, "input_noise": ADVERSARIAL, "fusion": "consensus-shared", "consensus_rate": 0.0, "clip": 1.0}),
]
