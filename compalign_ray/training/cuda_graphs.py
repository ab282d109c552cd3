"""Capturing CUDA graphs in a process where other trials have work in flight.

`torch.cuda.graph` would wait for the whole device and empty the allocator's cache at each capture.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch
from torch import Tensor

_broken: list[torch.cuda.CUDAGraph] = []
"""Graphs whose capture did not end. Before torch 2.13, its allocators may still refer to them."""


@cache
def _capture_stream() -> torch.cuda.Stream:
    """Return the one stream on which every trial warms up and captures, so that all reuse one warm-up's memory.

    It has a high priority only because torch then takes it from another pool than a lane's. When another thread frees
    a checkpoint's pinned memory, torch records an event on the lane's stream, and that must not land in a capture.
    """
    return torch.cuda.Stream(priority=-1)


@contextmanager
def on_capture_stream() -> Iterator[None]:
    """Enqueue a block's work on the stream that captures, in order with the current stream's. The host goes on."""
    current, stream = torch.cuda.current_stream(), _capture_stream()
    stream.wait_stream(current)
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        current.wait_stream(stream)


@contextmanager
def waits_refused() -> Iterator[None]:
    """Make torch raise wherever it would wait for the device, also inside one of its operations."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def capture(
    work: Callable[[], Tensor], sibling: torch.cuda.CUDAGraph | None, device: torch.device
) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    """Record some work without doing it, and return its graph and the tensor that each replay fills.

    The graph shares the memory of `sibling`, so the two must not run at once, and either may spoil the other's result.
    """
    with suppress(torch.OutOfMemoryError):
        return _capture(work, sibling, device)
    # The allocator gives no cached memory back during a capture, as it otherwise would before it fails.
    torch.cuda.empty_cache()
    return _capture(work, sibling, device)


def _capture(
    work: Callable[[], Tensor], sibling: torch.cuda.CUDAGraph | None, device: torch.device
) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    pool = torch.cuda.graph_pool_handle() if sibling is None else sibling.pool()
    graph = torch.cuda.CUDAGraph()
    with on_capture_stream(), _no_collection(), _private_workspaces():
        # In the default mode, the thread that writes checkpoints could not wait for its copies meanwhile.
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
        try:
            result = work()
        except BaseException:
            with suppress(RuntimeError):
                _end(graph, pool, device)
            raise
        _end(graph, pool, device)
    return graph, result


def _end(graph: torch.cuda.CUDAGraph, pool: tuple[int, int], device: torch.device) -> None:
    """End a capture. If CUDA has voided it, leave the allocator and the generator fit for eager work, and raise."""
    try:
        graph.capture_end()
    except RuntimeError:
        _broken.append(graph)
        with suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
        # The generator refuses to draw until some capture has ended well.
        healing = torch.cuda.CUDAGraph()
        healing.capture_begin(capture_error_mode="thread_local")
        torch.zeros(1, device=device)
        healing.capture_end()
        raise


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector. If it destroyed an ended trial's graph, CUDA would void the capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _private_workspaces() -> Iterator[None]:
    """Have cuBLAS take its scratch memory from the graph's pool.

    torch keeps one workspace for each stream. Graphs from one stream would share it, and they are replayed at once.
    """
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
