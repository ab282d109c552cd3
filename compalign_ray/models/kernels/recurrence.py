"""One direction of an LSTM over unpadded texts, forward and backward (Zhu, eq. 3.1).

Six slots each work through a queue of texts, so every step is a full 6-row tile of the product with
the recurrent weights, however ragged the batch. The gates follow while that tile is in the cache.
A text's numbers do not depend on its slot or its neighbours.

Arrays with two directions hold the forward one in the first half of each row. Gates are in torch's
order (i, f, g, o), and the hidden size is a multiple of LANES.
"""

import numpy as np
from numba import njit
from numpy import ndarray

from compalign_ray.models.kernels.compiling import compiled
from compalign_ray.models.kernels.simd import (
    LANES,
    STRIP,
    fill,
    fill_strip,
    load,
    load_strip,
    prefetch,
    sigmoid,
    store,
    tanh,
)

SLOTS = 6
kernel = compiled(error_model="numpy")


@kernel
def schedule(bounds: ndarray, longest_first: ndarray) -> ndarray:
    """Return the token that each slot reads at each step, or -1: (steps, SLOTS). Read upwards, it reverses texts."""
    filled = np.zeros(SLOTS, np.int64)
    longest = bounds[longest_first[0] + 1] - bounds[longest_first[0]]
    plan = np.full((bounds[-1] // SLOTS + longest, SLOTS), -1, np.int64)
    for text in longest_first:
        slot = np.argmin(filled)
        for token in range(bounds[text], bounds[text + 1]):
            plan[filled[slot], slot] = token
            filled[slot] += 1
    return plan[: filled.max()]


@njit(forceinline=True)
def _scratch(width: int) -> ndarray:
    """Return zeros, a row for each slot, starting on a cache line."""
    block = np.zeros(SLOTS * width + LANES, np.float32)
    start = -np.int64(block.ctypes.data // 4) % LANES
    return block[start : start + SLOTS * width].reshape(SLOTS, width)


@njit(forceinline=True)
def _multiply(rows: ndarray, panels: ndarray, panel: int, out: ndarray) -> None:
    """Compute one STRIP of columns of rows @ weights. `panels` is the weights as (panels, depth, STRIP)."""
    depth = panels.shape[1]
    width = out.shape[1]
    a = b = c = d = e = f = fill_strip(0.0)
    for k in range(depth):
        weights = load_strip(panels, (panel * depth + k) * STRIP)
        a = a + rows[0, k] * weights
        b = b + rows[1, k] * weights
        c = c + rows[2, k] * weights
        d = d + rows[3, k] * weights
        e = e + rows[4, k] * weights
        f = f + rows[5, k] * weights
    column = panel * STRIP
    store(out, column, a)
    store(out, column + width, b)
    store(out, column + 2 * width, c)
    store(out, column + 3 * width, d)
    store(out, column + 4 * width, e)
    store(out, column + 5 * width, f)


@njit(forceinline=True)
def _fetch(array: ndarray, start: int, count: int) -> None:
    for offset in range(start, start + count, LANES):
        prefetch(array, offset)


@kernel
def forward(
    reverse: int,
    plan: ndarray,
    index: ndarray,
    owners: ndarray,
    bounds: ndarray,
    inputs: ndarray,  # (words, directions · 4H): W_x x + b for each distinct word
    panels: ndarray,  # W_h transposed, in panels
    states: ndarray,  # out: (tokens, directions · H)
    finals: ndarray,  # out: (texts, [h, c], directions · H)
    tape: ndarray,  # out: (tokens, 5H), the gates and the cell for `backward`; no rows if not wanted
) -> None:
    size = panels.shape[1]
    steps = len(plan)
    taping = len(tape) > 0
    sides = states.shape[1] // size
    hidden = _scratch(size)
    cells = _scratch(size)
    sums = _scratch(4 * size)
    for step in range(steps):
        row = steps - 1 - step if reverse else step
        for panel in range(len(panels)):
            for slot in range(SLOTS):
                _fetch(inputs, (index[plan[row, slot]] * sides + reverse) * 4 * size + panel * STRIP, STRIP)
            _multiply(hidden, panels, panel, sums)
        for slot in range(SLOTS):
            token = plan[row, slot]
            if token < 0:
                continue
            word = (index[token] * sides + reverse) * 4 * size
            slot_start = slot * 4 * size
            for j in range(0, size, LANES):
                i = sigmoid(load(sums, slot_start + j) + load(inputs, word + j))
                f = sigmoid(load(sums, slot_start + size + j) + load(inputs, word + size + j))
                g = tanh(load(sums, slot_start + 2 * size + j) + load(inputs, word + 2 * size + j))
                o = sigmoid(load(sums, slot_start + 3 * size + j) + load(inputs, word + 3 * size + j))
                c = f * load(cells, slot * size + j) + i * g
                store(cells, slot * size + j, c)
                store(hidden, slot * size + j, o)
                if taping:
                    at = token * 5 * size + j
                    store(tape, at, i)
                    store(tape, at + size, f)
                    store(tape, at + 2 * size, g)
                    store(tape, at + 3 * size, o)
                    store(tape, at + 4 * size, c)
            for j in range(0, size, LANES):
                h = load(hidden, slot * size + j) * tanh(load(cells, slot * size + j))
                store(hidden, slot * size + j, h)
                store(states, (token * sides + reverse) * size + j, h)
            text = owners[token]
            if token == (bounds[text] if reverse else bounds[text + 1] - 1):
                for j in range(0, size, LANES):
                    store(finals, (text * 2 * sides + reverse) * size + j, load(hidden, slot * size + j))
                    store(finals, ((text * 2 + 1) * sides + reverse) * size + j, load(cells, slot * size + j))
                    store(hidden, slot * size + j, fill(0.0))
                    store(cells, slot * size + j, fill(0.0))


@kernel
def backward(
    reverse: int,
    plan: ndarray,
    index: ndarray,
    owners: ndarray,
    bounds: ndarray,
    d_states: ndarray,
    d_finals: ndarray,
    panels: ndarray,  # W_h, in panels
    tape: ndarray,  # the gates are replaced by their gradients, and by zeros at a text's first step
    d_inputs: ndarray,  # added to
) -> None:
    size = panels.shape[1] // 4
    steps = len(plan)
    width = len(panels) * STRIP
    sides = d_states.shape[1] // size
    d_hidden = _scratch(width)
    d_cells = _scratch(size)
    d_sums = _scratch(4 * size)
    before = 1 if reverse else -1
    for step in range(steps):
        row = step if reverse else steps - 1 - step
        for panel in range(len(panels)):
            _multiply(d_sums, panels, panel, d_hidden)
        for slot in range(SLOTS):
            token = plan[row, slot]
            if token < 0:
                continue
            text = owners[token]
            first, last = bounds[text], bounds[text + 1] - 1
            if reverse:
                first, last = last, first
            if token == last:
                for j in range(0, size, LANES):
                    store(d_hidden, slot * width + j, load(d_finals, (text * 2 * sides + reverse) * size + j))
                    store(d_cells, slot * size + j, load(d_finals, ((text * 2 + 1) * sides + reverse) * size + j))
            word = (index[token] * sides + reverse) * 4 * size
            for j in range(0, size, LANES):
                at = token * 5 * size + j
                i, f = load(tape, at), load(tape, at + size)
                g, o = load(tape, at + 2 * size), load(tape, at + 3 * size)
                squashed = tanh(load(tape, at + 4 * size))
                previous = fill(0.0) if token == first else load(tape, at + (before * 5 + 4) * size)
                dh = load(d_hidden, slot * width + j) + load(d_states, (token * sides + reverse) * size + j)
                dc = load(d_cells, slot * size + j) + dh * o * (1.0 - squashed * squashed)
                store(d_cells, slot * size + j, dc * f)
                d_gates = (
                    dc * g * i * (1.0 - i),
                    dc * previous * f * (1.0 - f),
                    dc * i * (1.0 - g * g),
                    dh * squashed * o * (1.0 - o),
                )
                for gate in range(4):
                    column = gate * size + j
                    store(d_sums, slot * 4 * size + column, d_gates[gate])
                    store(d_inputs, word + column, load(d_inputs, word + column) + d_gates[gate])
                    store(tape, at + gate * size, fill(0.0) if token == first else d_gates[gate])
