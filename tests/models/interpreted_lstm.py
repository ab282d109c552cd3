"""Run the Triton LSTM on the CPU beside `nn.LSTM`, and print the errors as JSON.

It needs a process of its own, since Triton reads TRITON_INTERPRET when it is imported.
"""

import json

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from compalign_ray.models.kernels import triton_lstm

UNEQUAL = [5, 1, 9, 9, 2, 7, 3, 1, 4, 8, 6, 2, 9, 5, 3, 1, 2, 4]
CASES = {
    "two directions and two groups of texts": {"hidden": 16, "lengths": UNEQUAL},
    "one direction": {"hidden": 32, "directions": 1},
    "a width that is no power of two": {"hidden": 50},
    "a width of one": {"hidden": 1},
    "weights read at each step": {"hidden": 128, "shared_bytes": 0},
    "one token": {"hidden": 8, "lengths": [1]},
    "a long text": {"hidden": 8, "lengths": [60, 2], "directions": 1},
    "gradients far below float16's range": {"hidden": 16, "scale": 1e-12},
    "gradients far above it": {"hidden": 16, "scale": 1e9},
}


def errors(hidden, lengths=(3, 6, 1), directions=2, shared_bytes=10**6, scale=1.0):
    """Return each output's and each gradient's largest error, as a share of its largest value."""
    triton_lstm.shared_memory = lambda device: shared_bytes
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(5, hidden, bidirectional=directions == 2, batch_first=True).double()
    lengths = torch.tensor(lengths)
    time = int(lengths.max()) + 2
    inputs = torch.randn(len(lengths), time, 5, dtype=torch.float64, requires_grad=True)
    packed, (h, c) = lstm(pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False))
    expected = [pad_packed_sequence(packed, True, total_length=time)[0], h.transpose(0, 1), c.transpose(0, 1)]

    weight_ih, weight_hh, bias_ih, bias_hh = map(torch.stack, zip(*lstm.all_weights, strict=True))
    gates = torch.einsum("ntw,dgw->ntdg", inputs, weight_ih) + bias_ih + bias_hh
    padding = torch.arange(time) >= lengths[:, None]
    gates = gates + torch.zeros(gates.shape).masked_fill(padding[:, :, None, None], torch.nan)
    found = list(triton_lstm.recur_padded(gates.float(), lengths, weight_hh.float()))

    factors = [scale * torch.randn(output.shape) for output in expected]
    for results in (expected, found):
        loss = sum((output * factor).sum() for output, factor in zip(results, factors, strict=True))
        results += torch.autograd.grad(loss, [inputs, *lstm.parameters()])
    pairs = zip(found, expected, strict=True)
    return [((ours - right).abs().max() / right.abs().max().clamp(min=1e-30)).item() for ours, right in pairs]


if __name__ == "__main__":
    measured = {name: errors(**case) for name, case in CASES.items()}
    before = torch.get_rng_state()
    with torch.inference_mode():
        measured["check"] = triton_lstm.largest_error(24, torch.device("cpu"))
    measured["drew"] = not torch.equal(before, torch.get_rng_state())
    print(json.dumps(measured))
