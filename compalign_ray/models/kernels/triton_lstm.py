"""The LSTM's recurrence on a GPU, as one kernel for all the steps of a padded batch.

Triton is imported at the first launch, so a machine without a card never needs it.
"""

from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

MAX_HIDDEN = 128
"""A wider program runs out of registers."""
ROWS = 16
"""A program takes this many texts, which is the least that a matrix instruction can."""
TOLERANCE = 1e-2
"""The kernel may differ from the equations by this share of a result's largest value. Rounding gives far less."""
_SCRATCH_BYTES = 16_384
"""A program needs at most this much shared memory beside its weights."""

notes: list[str] = []
"""Why the kernel has failed in this process, for the run to show."""


def kernel_suits(hidden: int, device: torch.device) -> bool:
    """Say whether an LSTM of this width should run in the kernel, and not in cuDNN.

    The two round differently, so the answer is a rule and never a timing: it is the same for a trial alone and in a
    pack. The kernel rounds as TF32 does, and is used only where TF32 is. The first call for a width waits for the card.
    """
    return (
        device.type == "cuda"
        and hidden <= MAX_HIDDEN
        and torch.backends.cuda.matmul.fp32_precision == "tf32"
        and torch.version.hip is None
        and torch.cuda.get_device_capability(device)[0] >= 8
        and works(hidden, device)
    )


@cache
def works(hidden: int, device: torch.device) -> bool:
    """Compile the kernel and compare it with the equations. If Triton is there and that fails, `notes` says why."""
    if not find_spec("triton"):
        return False
    try:
        error = largest_error(hidden, device)
    except torch.OutOfMemoryError:
        raise  # a full card says nothing about the kernel, and must not change a trial's numbers
    except Exception as failure:  # Triton, the C compiler and the driver each have errors of their own
        cause = str(failure).strip().partition("\n")[0]
        problem = f"Triton cannot run it ({type(failure).__name__}: {cause}). It needs gcc and Python's headers"
    else:
        if error <= TOLERANCE:
            return True
        problem = f"it differs from the LSTM's equations by {error:.1%}"
    notes.append(f"LSTMs of width {hidden} run in cuDNN and not in the fused kernel, since {problem}.")
    return False


def recur_padded(gates: Tensor, lengths: Tensor, weight_hh: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Run an LSTM over padded texts, without reading a value on the host.

    Args:
        gates: The inputs' share of the gates i, f, g and o, with both biases: (texts, time, directions, 4 · H).
        lengths: The number of tokens in each text, which may be 0. Direction 1 starts at a text's last token.
        weight_hh: The recurrent weights, (directions, 4 · H, H).

    Returns:
        Every h_t, (texts, time, directions · H), with zeros past each end. Then the final h and the final c, each
        (texts, directions, H).
    """
    for_backward = torch.is_grad_enabled() and (gates.requires_grad or weight_hh.requires_grad)
    every, h, c = _FusedRecurrence.apply(gates.contiguous(), lengths.int().contiguous(), weight_hh, for_backward)
    return every.flatten(2), h, c


def launch_options(hidden: int, shared_bytes: int) -> dict[str, Any]:
    """Return the constants and the compiler's options, for a card that gives a program this much shared memory."""
    block = max(16, 1 << (hidden - 1).bit_length())
    weight_bytes = 4 * block * block * torch.float16.itemsize
    return {
        "HIDDEN": hidden,
        "BLOCK": block,
        "ROWS": ROWS,
        "RESIDENT": weight_bytes + _SCRATCH_BYTES <= shared_bytes,
        "num_warps": 8 if block > 64 else 4,
        "num_stages": 1,
        "enable_fp_fusion": True,
    }


def shared_memory(device: torch.device) -> int:
    properties: Any = torch.cuda.get_device_properties(device)  # torch's stubs lack this attribute
    return properties.shared_memory_per_block_optin


def _launch(program: str, gates: Tensor, *tensors: Tensor, **constants: bool) -> None:
    """Start a program for each direction and group of texts. `gates` is its first tensor, and gives the sizes."""
    from compalign_ray.models.kernels import triton_lstm_programs

    texts, time, directions, width = gates.shape
    options = launch_options(width // 4, shared_memory(gates.device))
    grid = (-(-texts // ROWS), directions)
    getattr(triton_lstm_programs, program)[grid](gates, *tensors, texts, time, directions, **constants, **options)


class _FusedRecurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, lengths: Tensor, weight_hh: Tensor, for_backward: bool) -> tuple[Tensor, ...]:
        texts, time, directions, _ = gates.shape
        hidden = weight_hh.shape[2]
        # (directions, 4, H, H)
        weights = weight_hh.half().unflatten(1, (4, hidden)).contiguous()
        every = gates.new_zeros(texts, time, directions, hidden)
        h = gates.new_empty(texts, directions, hidden)
        c = torch.empty_like(h)
        kept = (every, every, every)  # never written
        if for_backward:
            kept = (torch.empty_like(gates), torch.zeros_like(every), torch.empty_like(every))
            ctx.save_for_backward(lengths, weights, *kept)
        _launch("forward", gates, lengths, weights.mT.contiguous(), every, h, c, *kept, FOR_BACKWARD=for_backward)
        return every, h, c

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        lengths, weights, activations, previous_h, previous_c = ctx.saved_tensors
        d_gates = torch.zeros_like(activations)
        _launch("backward", d_gates, lengths, weights, *(d.contiguous() for d in d_outputs), activations, previous_c)
        if not ctx.needs_input_grad[2]:
            return d_gates, None, None, None
        # For each direction, (4 · H, texts · time) by (texts · time, H).
        pairs = zip(d_gates.flatten(0, 1).unbind(1), previous_h.flatten(0, 1).unbind(1), strict=True)
        return d_gates, None, torch.stack([d_gate.T @ h for d_gate, h in pairs]), None


def recur_plainly(gates: Tensor, lengths: Tensor, weight_hh: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Compute what `recur_padded` does, one step at a time."""
    texts, time, directions, _ = gates.shape
    results = []
    for direction in range(directions):
        h = c = gates.new_zeros(texts, weight_hh.shape[2])
        every = [h] * time
        for step in reversed(range(time)) if direction else range(time):
            live = (step < lengths)[:, None]
            i, f, g, o = (gates[:, step, direction] + h @ weight_hh[direction].T).chunk(4, dim=1)
            c = torch.where(live, f.sigmoid() * c + i.sigmoid() * g.tanh(), c)
            h = torch.where(live, o.sigmoid() * c.tanh(), h)
            every[step] = h * live
        results.append((torch.stack(every, dim=1), h, c))
    states, final_h, final_c = zip(*results, strict=True)
    return torch.cat(states, dim=2), torch.stack(final_h, dim=1), torch.stack(final_c, dim=1)


@torch.inference_mode(False)
@torch.enable_grad()
def largest_error(hidden: int, device: torch.device) -> float:
    """Compare the kernel's outputs and gradients on a small batch with the equations in float64, on the CPU."""
    generator = torch.Generator().manual_seed(0)
    texts, time = ROWS + 3, 7
    lengths = torch.arange(texts) % (time + 1)
    gates = torch.randn(texts, time, 2, 4 * hidden, generator=generator)
    weight_hh = torch.randn(2, 4 * hidden, hidden, generator=generator) * hidden**-0.5

    exact = (gates.double().requires_grad_(), weight_hh.double().requires_grad_())
    outputs = recur_plainly(exact[0], lengths, exact[1])
    d_outputs = [torch.randn(output.shape, generator=generator) for output in outputs]
    expected = [*outputs, *torch.autograd.grad(outputs, exact, [d.double() for d in d_outputs]), *outputs]

    gates, weight_hh = gates.to(device).requires_grad_(), weight_hh.to(device).requires_grad_()
    outputs = recur_padded(gates, lengths.to(device), weight_hh)
    found = [*outputs, *torch.autograd.grad(outputs, (gates, weight_hh), [d.to(device) for d in d_outputs])]
    found += recur_padded(gates.detach(), lengths.to(device), weight_hh.detach())  # scoring has a program of its own
    errors = [(ours.cpu() - right).abs().max() / right.abs().max() for ours, right in zip(found, expected, strict=True)]
    return torch.stack(errors).max().item()
