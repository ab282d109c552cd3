"""Timing, memory and tables for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cpu_seconds(work: Callable[[], object]) -> float:
    """For work on one thread, which another program on the machine then disturbs less."""
    start = time.process_time()
    work()
    return time.process_time() - start


def show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A Markdown table."""
    lines = (f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
    print(f"\n### {title}\n", *lines, sep="\n", flush=True)


def verdict(ratio: float, must: float) -> str:
    return f"{ratio:.1f}×" + ("" if ratio >= must else " (below)")


def cli(*arguments: object, changes: Sequence[str] = ()) -> list[str]:
    sets = [word for change in changes for word in ("--set", change)]
    return [sys.executable, "-m", "compalign_ray", *map(str, arguments), *sets]


def private_bytes(process: psutil.Process) -> int:
    """Resident memory that no file and no shared segment backs."""
    memory = process.memory_info()
    return memory.rss - memory.shared


@dataclass
class Watched:
    seconds: float
    peak: int
    """Private bytes of the command and all its children together."""
    workers: list[int]
    """The peak private bytes of each Ray trial worker."""
    stdout: str
    cpu_seconds: float


def watch(command: Sequence[str], until: Callable[[], bool] = lambda: False, **env: str) -> Watched:
    """Run a command to its end, or interrupt it once `until` holds."""
    start, peak, workers, stopped = time.perf_counter(), 0, {}, False
    used = {}
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env)
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = {each: private_bytes(each) for each in (process, *process.children(recursive=True))}
            peak = max(peak, sum(sizes.values()))
            for each, size in sizes.items():
                used[each] = sum(each.cpu_times()[:2])
                if each.name().startswith("ray::_Inner"):
                    workers[each.pid] = max(size, workers.get(each.pid, 0))
        if not stopped and (stopped := until()):
            process.terminate()
        time.sleep(0.5)
    if process.returncode and not stopped:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Watched(
        time.perf_counter() - start, peak, sorted(workers.values()), process.stdout.read(), sum(used.values())
    )


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
