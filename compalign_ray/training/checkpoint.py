"""A trainer's state as safetensors. Each epoch seeds itself, so no generator's state is needed."""

import safetensors.torch
from torch import Tensor

from compalign_ray.training.trainer import Trainer

WEIGHTS = "model/"


def _state(trainer: Trainer) -> dict[str, Tensor]:
    tensors = trainer.model.state_dict(prefix=WEIGHTS)
    for phase, optimizer in zip(trainer.phases, trainer.optimizers, strict=True):
        tensors |= {f"optimizer/{phase.name}/{name}": value for name, value in optimizer.state().items()}
    return tensors


def dump(trainer: Trainer) -> bytes:
    # cuDNN keeps an LSTM's weights in one buffer, and safetensors refuses tensors that share memory.
    return safetensors.torch.save({name: value.to("cpu", copy=True) for name, value in _state(trainer).items()})


def restore(trainer: Trainer, data: bytes) -> None:
    stored = safetensors.torch.load(data)
    for name, value in _state(trainer).items():
        value.copy_(stored[name])
