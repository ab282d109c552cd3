"""Estimate how much of a GPU's memory a trial needs, from one forward pass on a CPU."""

import numpy as np
import torch
from torch import Tensor

from compalign_ray.models.noise_scales import SCALES
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Params
from compalign_ray.preparation.variant import Variant
from compalign_ray.tasks.settings import BatchSettings

CONTEXT_BYTES = 500_000_000
"""What CUDA itself takes of a card in each process."""
MEASURED_EXAMPLES = 8
LONGEST_BATCH = 3
"""The margin for a batch of long texts, for padding, and for cuDNN's own work space."""
SCORING_BYTES = 1_500_000_000
_RATES = {"lr", "lr_factor", "lr_decay", "weight_decay"}
_SIZELESS = {*_RATES, *SCALES.values(), "noise", "dropout", "input_dropout", "select", "class_weights"}


def size_key(params: Params) -> str:
    """Return a text that is the same for trials that take the same time and memory."""
    return str({name: value for name, value in params.items() if name not in _SIZELESS})


def card_bytes(variant: Variant, params: Params) -> int:
    """Add up the weights with their gradients and moments, the views' matrices, and what a step keeps for backward."""
    batch_size = Recipe(params).pick(BatchSettings).batch_size
    examples = min(batch_size, MEASURED_EXAMPLES)
    learner = variant.learner({**params, "batch_size": examples})
    weights = {value.untyped_storage().data_ptr() for value in learner.model.parameters()}
    kept: dict[int, int] = {}

    def keep(tensor: Tensor) -> Tensor:
        if tensor.untyped_storage().data_ptr() not in weights:
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor

    batch = next(iter(learner.task.batches("train", np.random.default_rng(0))))
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        for phase in learner.model.phases()[-1:]:
            phase.loss(batch)
    step = LONGEST_BATCH * sum(kept.values()) * batch_size // examples
    gradients = sum(value.nbytes for value in learner.model.parameters() if value.requires_grad)
    state = sum(value.nbytes for value in learner.state().values())
    matrices = sum(view.matrix.nbytes for view in variant.views.values())
    return CONTEXT_BYTES + state + gradients + matrices + max(step, SCORING_BYTES)
