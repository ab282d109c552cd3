"""How many cores this process may use, and how to hold its thread pools and its children to that."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import joblib

_POOLS = ("OMP", "MKL", "OPENBLAS", "RAYON")
"""Each reads its size from NAME_NUM_THREADS when it is first loaded. Arrow follows OMP, and tokenizers RAYON."""


def usable_cores() -> int:
    """Return the least of the process's affinity, its cgroup's quota and the limit of `limited_cores`."""
    return joblib.cpu_count()


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Set environment variables until the block ends."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def limited_cores(most: int | None = None) -> Iterator[None]:
    """Hold every pool to the usable cores, or to `most` if that is fewer. A pool that is smaller stays so."""
    import threadpoolctl

    count = min(usable_cores(), most or sys.maxsize)
    sizes = {}
    for name in (f"{pool}_NUM_THREADS" for pool in _POOLS):
        given = os.environ.get(name, "")
        sizes[name] = str(min(int(given), count) if given.isdecimal() else count)
    with ExitStack() as undo:
        undo.enter_context(environment(LOKY_MAX_CPU_COUNT=str(count), **sizes))
        # Libraries that are loaded already have read their variables.
        for pool in threadpoolctl.ThreadpoolController().lib_controllers:
            if (size := pool.num_threads) > count:
                undo.callback(pool.set_num_threads, size)
                pool.set_num_threads(count)
        if (torch := sys.modules.get("torch")) and torch.get_num_threads() > count:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        if (arrow := sys.modules.get("pyarrow")) and arrow.cpu_count() > count:
            undo.callback(arrow.set_cpu_count, arrow.cpu_count())
            arrow.set_cpu_count(count)
        yield
