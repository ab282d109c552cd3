"""The recurrence kernels as one differentiable layer of an LSTM, in D directions: one or two."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from compalign_ray.models.batch import Texts
from compalign_ray.models.kernels import recurrence
from compalign_ray.models.kernels.buffers import borrow
from compalign_ray.models.kernels.simd import LANES, STRIP


def project(vectors: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return W_x x + b for each direction: (words, D · 4H), from a weight (D, 4H, inputs) and a bias (D, 4H)."""
    size = bias.shape[1] // 4
    if spare := -size % LANES:
        weight = pad(weight.unflatten(1, (4, size)), (0, 0, 0, spare))
        bias = pad(bias.unflatten(1, (4, size)), (0, spare))
    return _Projection.apply(vectors, weight.flatten(0, -2), bias.flatten())


def recur(inputs: Tensor, index: np.ndarray, texts: Texts, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return every state, (tokens, D · H), and each text's [h_N, c_N], (texts, 2 · D · H).

    `inputs` comes from `project`, `index` gives each token's row in it, and `weight` is W_h, (D, 4H, H).
    """
    size = weight.shape[2]
    spare = -size % LANES
    if not spare:
        return _Recurrence.apply(inputs, weight, index, texts)
    # The units added to fill a vector have no weights, and are cut off again.
    weight = pad(weight.view(-1, 4, size, size), (0, spare, 0, spare)).flatten(1, 2)
    states, finals = (
        out.unflatten(1, (-1, size + spare))[:, :, :size].flatten(1)
        for out in _Recurrence.apply(inputs, weight, index, texts)
    )
    return states, finals


def _panels(matrix: Tensor) -> np.ndarray:
    strips = pad(matrix.detach(), (0, -matrix.shape[1] % STRIP)).unflatten(1, (-1, STRIP))
    return strips.transpose(0, 1).contiguous().numpy()


def _each_direction(directions: int, work: Callable[[int], None]) -> None:
    if torch.get_num_threads() == 1 or directions == 1:
        for direction in range(directions):
            work(direction)
    else:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(work, (0, 1)))


class _Projection(torch.autograd.Function):
    """A linear layer whose large result lives in a borrowed buffer."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(vectors, weight)
        return torch.addmm(bias, vectors, weight.T, out=borrow(len(vectors), len(weight)))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        vectors, weight = ctx.saved_tensors
        (grad,) = grads
        return grad @ weight if ctx.needs_input_grad[0] else None, (vectors.T @ grad).T, grad.sum(0)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, index: np.ndarray, texts: Texts) -> tuple[Tensor, Tensor]:
        sides, _, size = weight.shape
        tokens = len(index)
        plan = recurrence.schedule(texts.bounds, np.argsort(-texts.lengths, kind="stable"))
        layout = (plan, index, texts.owners, texts.bounds)
        states = borrow(tokens, sides * size)
        finals = torch.empty(len(texts.lengths), 2 * sides * size)
        tape = borrow(sides, tokens if any(ctx.needs_input_grad) else 0, 5 * size)
        panels = [_panels(half.T) for half in weight]
        table = inputs.detach().numpy()
        outputs = (states.numpy(), finals.numpy())
        _each_direction(sides, lambda d: recurrence.forward(d, *layout, table, panels[d], *outputs, tape[d].numpy()))
        ctx.save_for_backward(weight, states, tape)
        ctx.layout = layout
        ctx.shape = inputs.shape
        return states, finals

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:
        weight, states, tape = ctx.saved_tensors
        sides, _, size = weight.shape
        d_outputs = [grad.contiguous().numpy() for grad in grads]
        d_inputs = borrow(*ctx.shape).zero_()
        panels = [_panels(half) for half in weight]
        _each_direction(
            sides,
            lambda d: recurrence.backward(d, *ctx.layout, *d_outputs, panels[d], tape[d].numpy(), d_inputs.numpy()),
        )
        # The tape is spent: a second backward pass must fail, not give wrong numbers.
        torch.autograd.graph.increment_version(tape)
        # Each step's gates against the state before it, which is the neighbouring row.
        d_gates = tape[:, :, : 4 * size]
        d_weights = [states[:-1, :size].T @ d_gates[0, 1:]]
        if sides == 2:
            d_weights.append(states[1:, size:].T @ d_gates[1, :-1])
        return d_inputs, torch.stack(d_weights).mT, None, None
