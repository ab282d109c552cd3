"""Attention pooling (Zhu, eq. 3.2) over unpadded texts, one text at a time while it is in the cache."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from compalign_ray.models.kernels.buffers import borrow
from compalign_ray.models.kernels.compiling import compiled

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
kernel = compiled(error_model="numpy", fastmath={"reassoc", "contract"})


@kernel
def _dots(states: ndarray, others: ndarray, out: ndarray) -> None:
    """out = states @ others.T"""
    for token in range(len(states)):
        for head in range(len(others)):
            total = np.float32(0)
            for j in range(states.shape[1]):
                total += states[token, j] * others[head, j]
            out[token, head] = total


@kernel
def _add_weighted(weights: ndarray, states: ndarray, out: ndarray) -> None:
    """out += weights.T @ states"""
    for token in range(len(states)):
        for head in range(len(out)):
            weight = weights[token, head]
            for j in range(states.shape[1]):
                out[head, j] += weight * states[token, j]


@kernel
def _forward(states: ndarray, queries: ndarray, bounds: ndarray, softmax: bool, weights: ndarray, out: ndarray) -> None:
    for text in range(len(out)):
        text_states, w = states[bounds[text] : bounds[text + 1]], weights[bounds[text] : bounds[text + 1]]
        _dots(text_states, queries, w)
        if softmax:
            for head in range(len(queries)):
                raised = np.exp(w[:, head] - w[:, head].max())
                w[:, head] = raised / raised.sum()
        _add_weighted(w, text_states, out[text])


@kernel
def _backward(
    states: ndarray,
    queries: ndarray,
    bounds: ndarray,
    softmax: bool,
    weights: ndarray,
    d_out: ndarray,
    d_states: ndarray,
    d_queries: ndarray,
) -> None:
    for text in range(len(d_out)):
        start, stop = bounds[text], bounds[text + 1]
        text_states, w = states[start:stop], weights[start:stop]
        d_scores = np.empty_like(w)
        _dots(text_states, d_out[text], d_scores)
        if softmax:
            for head in range(len(queries)):
                d_scores[:, head] = w[:, head] * (d_scores[:, head] - (w[:, head] * d_scores[:, head]).sum())
        _add_weighted(d_scores, text_states, d_queries[text])
        for token in range(stop - start):
            d_state = d_states[start + token]
            d_state[:] = 0
            for head in range(len(queries)):
                weight, d_score = w[token, head], d_scores[token, head]
                for j in range(len(d_state)):
                    d_state[j] += weight * d_out[text, head, j] + d_score * queries[head, j]


class Attend(torch.autograd.Function):
    """States (tokens, d_h) and queries (d_w, d_h) give A, (texts, d_w, d_h)."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, queries: Tensor, bounds: ndarray, softmax: bool) -> Tensor:
        states = states.contiguous()
        weights = torch.empty(len(states), len(queries))
        out = torch.zeros(len(bounds) - 1, *queries.shape)
        _forward(states.detach().numpy(), queries.detach().numpy(), bounds, softmax, weights.numpy(), out.numpy())
        ctx.save_for_backward(states, queries, weights)
        ctx.bounds, ctx.softmax = bounds, softmax
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:
        states, queries, weights = (tensor.detach().numpy() for tensor in ctx.saved_tensors)
        d_out = grads[0].contiguous()
        d_states, d_queries = borrow(*states.shape), torch.zeros_like(d_out)
        _backward(
            states,
            queries,
            ctx.bounds,
            ctx.softmax,
            weights,
            d_out.numpy(),
            d_states.numpy(),
            d_queries.numpy(),
        )
        return d_states, d_queries.sum(0), None, None
