"""Clear up after a local Ray whose driver was killed: Ray's agents would stay for ever, and so would its files.

Run as a script, this waits until its input closes, which it does however the driver ends.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def clearing_up(scratch: Path) -> Iterator[Callable[[], None]]:
    """Start the janitor, and yield a function that hands it every process started since."""
    command = [sys.executable, "-P", __file__, str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, start_new_session=True) as janitor:
        earlier = set(psutil.Process().children(recursive=True))

        def hand_over() -> None:
            started = set(psutil.Process().children(recursive=True)) - earlier
            print(*(process.pid for process in started), file=janitor.stdin, flush=True)

        yield hand_over


def _main(scratch: str) -> None:
    processes = []
    for line in sys.stdin:
        for pid in line.split():
            with suppress(psutil.Error):
                processes.append(psutil.Process(int(pid)))
    for process in processes:
        with suppress(psutil.Error):  # psutil notices if the id has passed to another process
            process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _main(sys.argv[1])
