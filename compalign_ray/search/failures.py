"""What a user is told of a trial that fails, and how its memory is given back."""

import gc
import traceback

import torch

from compalign_ray.errors import CompalignError
from compalign_ray.models.kernels import buffers

OUT_OF_MEMORY_ADVICE = (
    "Lower batch_size or hidden, set a window for long texts, or give each trial more of a node in `resources`."
)


def is_out_of_memory(error: BaseException) -> bool:
    # On a CPU, torch reports a failed allocation as a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def free_memory() -> None:
    """Give back what trials that have ended still hold."""
    gc.collect()
    buffers.release()
    torch.cuda.empty_cache()


def explain(error: Exception) -> str:
    """Return one line for the user and then, unless the error is one of the product's own, its traceback."""
    if isinstance(error, CompalignError):
        return str(error)
    summary = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
    if is_out_of_memory(error):
        summary = f"Out of memory. {OUT_OF_MEMORY_ADVICE}"
    return f"{summary}\n\n{''.join(traceback.format_exception(error))}"
