"""The LSTM's recurrence in Triton. Only `triton_lstm` imports this module, when it first launches a program.

A program takes ROWS texts in one direction, and loops over time with h and c in registers. If RESIDENT, it loads the
recurrent weights once and keeps them on the chip. Otherwise it reads them from the card's cache at each step.

The factors of the recurrent product are float16, which has the ten bits of mantissa of TF32 in half of its space. It
lacks only the range: h lies between -1 and 1, and a gradient is scaled to lie there. All sums are float32.
"""

# Triton reads a kernel's annotations itself, and knows only its own.
# mypy: allow-untyped-defs

import triton
import triton.language as tl

# Triton would otherwise compile again for a size that is 1 or a multiple of 16, and for lengths at another address.
_kernel = triton.jit(do_not_specialize=["texts", "time", "directions"], do_not_specialize_on_alignment=["lengths"])


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _weights(weight_hh, gate: tl.constexpr, HIDDEN: tl.constexpr, BLOCK: tl.constexpr):
    """Load one gate's matrix for this program's direction, padded with zeros to (BLOCK, BLOCK)."""
    units = tl.arange(0, BLOCK)
    rows = (4 * tl.program_id(1) + gate) * HIDDEN + units[:, None]
    inside = (units[:, None] < HIDDEN) & (units[None, :] < HIDDEN)
    return tl.load(weight_hh + rows * HIDDEN + units[None, :], mask=inside, other=0.0)


@triton.jit
def _place(rows, length, step, time, directions):
    """Number the (text, time, direction) that each row reads at a step. Direction 1 starts at the text's own end."""
    direction = tl.program_id(1)
    return (rows * time + step + direction * (length - 1 - 2 * step)) * directions + direction


@_kernel
def forward(
    gates,  # (texts, time, directions, 4 · HIDDEN)
    lengths,  # (texts,)
    weight_hh,  # (directions, 4, HIDDEN, HIDDEN), each gate's matrix transposed
    every,  # (texts, time, directions, HIDDEN)
    final_h,  # (texts, directions, HIDDEN)
    final_c,
    activations,  # as `gates`: i, f, g and o
    previous_h,  # as `every`: the states that each step started from
    previous_c,
    texts,
    time,
    directions,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    RESIDENT: tl.constexpr,
    FOR_BACKWARD: tl.constexpr,
):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    units = tl.arange(0, BLOCK)[None, :]
    length = tl.load(lengths + rows, mask=rows < texts, other=0)
    if RESIDENT:
        w_i = _weights(weight_hh, 0, HIDDEN, BLOCK)
        w_f = _weights(weight_hh, 1, HIDDEN, BLOCK)
        w_g = _weights(weight_hh, 2, HIDDEN, BLOCK)
        w_o = _weights(weight_hh, 3, HIDDEN, BLOCK)

    h = tl.zeros((ROWS, BLOCK), tl.float32)
    c = tl.zeros((ROWS, BLOCK), tl.float32)
    for step in range(tl.max(length)):
        live = (step < length) & (units < HIDDEN)
        place = _place(rows, length, step, time, directions)
        state = place * HIDDEN + units
        gate = place * 4 * HIDDEN + units
        i = tl.load(gates + gate, mask=live, other=0.0)
        f = tl.load(gates + gate + HIDDEN, mask=live, other=0.0)
        g = tl.load(gates + gate + 2 * HIDDEN, mask=live, other=0.0)
        o = tl.load(gates + gate + 3 * HIDDEN, mask=live, other=0.0)

        rounded = h.to(tl.float16)
        i = tl.sigmoid(tl.dot(rounded, w_i if RESIDENT else _weights(weight_hh, 0, HIDDEN, BLOCK), i))
        f = tl.sigmoid(tl.dot(rounded, w_f if RESIDENT else _weights(weight_hh, 1, HIDDEN, BLOCK), f))
        g = _tanh(tl.dot(rounded, w_g if RESIDENT else _weights(weight_hh, 2, HIDDEN, BLOCK), g))
        o = tl.sigmoid(tl.dot(rounded, w_o if RESIDENT else _weights(weight_hh, 3, HIDDEN, BLOCK), o))
        if FOR_BACKWARD:
            tl.store(activations + gate, i, mask=live)
            tl.store(activations + gate + HIDDEN, f, mask=live)
            tl.store(activations + gate + 2 * HIDDEN, g, mask=live)
            tl.store(activations + gate + 3 * HIDDEN, o, mask=live)
            tl.store(previous_h + state, h, mask=live)
            tl.store(previous_c + state, c, mask=live)

        # A text that has ended keeps its states.
        c = tl.where(live, f * c + i * g, c)
        h = tl.where(live, o * _tanh(c), h)
        tl.store(every + state, h, mask=live)

    final = (rows * directions + tl.program_id(1)) * HIDDEN + units
    exists = (rows < texts) & (units < HIDDEN)
    tl.store(final_h + final, h, mask=exists)
    tl.store(final_c + final, c, mask=exists)


@_kernel
def backward(
    d_gates,  # each `d_x` is the loss's gradient by x, and this one is the result
    lengths,
    weight_hh,  # (directions, 4, HIDDEN, HIDDEN), not transposed
    d_every,
    d_final_h,
    d_final_c,
    activations,
    previous_c,
    texts,
    time,
    directions,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    RESIDENT: tl.constexpr,
):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    units = tl.arange(0, BLOCK)[None, :]
    length = tl.load(lengths + rows, mask=rows < texts, other=0)
    if RESIDENT:
        w_i = _weights(weight_hh, 0, HIDDEN, BLOCK)
        w_f = _weights(weight_hh, 1, HIDDEN, BLOCK)
        w_g = _weights(weight_hh, 2, HIDDEN, BLOCK)
        w_o = _weights(weight_hh, 3, HIDDEN, BLOCK)

    final = (rows * directions + tl.program_id(1)) * HIDDEN + units
    exists = (rows < texts) & (units < HIDDEN)
    d_h = tl.load(d_final_h + final, mask=exists, other=0.0)
    d_c = tl.load(d_final_c + final, mask=exists, other=0.0)
    for undone in range(tl.max(length)):
        # Each row starts at its own last step. Once it is past its first, it loads zeros and stores nothing.
        step = length - 1 - undone
        live = (step >= 0) & (units < HIDDEN)
        place = _place(rows, length, step, time, directions)
        state = place * HIDDEN + units
        gate = place * 4 * HIDDEN + units
        i = tl.load(activations + gate, mask=live, other=0.0)
        f = tl.load(activations + gate + HIDDEN, mask=live, other=0.0)
        g = tl.load(activations + gate + 2 * HIDDEN, mask=live, other=0.0)
        o = tl.load(activations + gate + 3 * HIDDEN, mask=live, other=0.0)
        before = tl.load(previous_c + state, mask=live, other=0.0)
        d_h += tl.load(d_every + state, mask=live, other=0.0)

        squashed = _tanh(f * before + i * g)
        d_c += d_h * o * (1 - squashed * squashed)
        d_i = d_c * g * i * (1 - i)
        d_f = d_c * before * f * (1 - f)
        d_g = d_c * i * (1 - g * g)
        d_o = d_h * squashed * o * (1 - o)
        d_c *= f
        tl.store(d_gates + gate, d_i, mask=live)
        tl.store(d_gates + gate + HIDDEN, d_f, mask=live)
        tl.store(d_gates + gate + 2 * HIDDEN, d_g, mask=live)
        tl.store(d_gates + gate + 3 * HIDDEN, d_o, mask=live)

        # Each row is divided by its largest gradient, or float16 would round a small one to zero.
        sizes = tl.maximum(tl.maximum(tl.abs(d_i), tl.abs(d_f)), tl.maximum(tl.abs(d_g), tl.abs(d_o)))
        largest = tl.maximum(tl.max(sizes, axis=1, keep_dims=True), 1e-30)
        scale = 1 / largest
        d_h = tl.dot((d_i * scale).to(tl.float16), w_i if RESIDENT else _weights(weight_hh, 0, HIDDEN, BLOCK))
        d_h = tl.dot((d_f * scale).to(tl.float16), w_f if RESIDENT else _weights(weight_hh, 1, HIDDEN, BLOCK), d_h)
        d_h = tl.dot((d_g * scale).to(tl.float16), w_g if RESIDENT else _weights(weight_hh, 2, HIDDEN, BLOCK), d_h)
        d_h = tl.dot((d_o * scale).to(tl.float16), w_o if RESIDENT else _weights(weight_hh, 3, HIDDEN, BLOCK), d_h)
        d_h *= largest
