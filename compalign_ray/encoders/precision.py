"""Where bfloat16 is faster than float32."""

import torch


def has_bfloat16(device: str = "cpu") -> bool:
    """Tell whether the device has instructions for bfloat16. Emulating them is slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_available() and torch.cuda.get_device_capability(device)[0] >= 8
    # torch 2.9 has no public way to ask this of a processor.
    return torch.device(device).type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def choose_precision(asked: str, device: str = "cpu") -> str:
    """Turn `auto` into the faster precision on the device. Any other stays as it is."""
    if asked != "auto":
        return asked
    return "bfloat16" if has_bfloat16(device) else "float32"


def local_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
