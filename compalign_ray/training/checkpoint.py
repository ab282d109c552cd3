"""A trainer's state as safetensors. Each epoch seeds itself, so no generator's state is needed."""

from collections import defaultdict

import safetensors.torch
from torch import Tensor

from compalign_ray.training.trainer import Trainer


def dump(trainer: Trainer) -> bytes:
    tensors = {f"model/{name}": value for name, value in trainer.model.state_dict().items()}
    for phase, optimizer in zip(trainer.phases, trainer.optimizers, strict=True):
        for position, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{phase.name}/{position}/{key}": value for key, value in state.items()}
    # cuDNN keeps an LSTM's weights in one buffer, and safetensors refuses tensors that share memory.
    return safetensors.torch.save({name: value.to("cpu", copy=True) for name, value in tensors.items()})


def restore(trainer: Trainer, data: bytes) -> None:
    tensors = safetensors.torch.load(data)
    trainer.model.load_state_dict(section(tensors, "model"))
    for phase, optimizer in zip(trainer.phases, trainer.optimizers, strict=True):
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, value in section(tensors, phase.name).items():
            position, key = name.split("/")
            state[int(position)][key] = value.clone()
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def section(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
