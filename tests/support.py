"""What several test files share."""

import csv
import itertools
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from compalign_ray.cli import main
from compalign_ray.progress import SILENT, Reporter

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-6d1f0c9a7b"
DATA = Path(os.environ.get("COMPALIGN_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.exists(), reason="COMPALIGN_DATA names no folder of real corpora")

TINY = (
    "task.limit={train: 160, dev: 60, test: 60}",
    "grid={model: [lstm-classify, align-embed-separate], views: [A+B]}",
    "fixed={hidden: 8, latent: 8, attention_heads: 1, batch_size: 32, dropout: 0.1, input_dropout: 0.1}",
    "samples=2",
    "asha={max_epochs: 3, grace_epochs: 3}",
    "confirm.seeds=1",
)
"""Changes that shrink the demo to a second of training, with pruning off."""


class Notes(Reporter):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


def write_csv(path, rows, **options):
    with open(path, "w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        csv.writer(file, **options).writerows(rows)
    return path


def invoke(*arguments, code=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.stderr
    return result


def calibrated(probabilities, model):
    """What an export should make of the probabilities that its trial gave."""
    powers = np.asarray(probabilities, float) ** (1 / model.description.get("temperature", 1))
    return powers / powers.sum(1, keepdims=True)


def tiny_space(*changes):
    from compalign_ray.space.loading import load_space

    return load_space("demo", [*TINY, *changes])


def run_here(space, out, *, steps=None, reporter=SILENT, elapsed=None):
    """`run --in-process`. With `steps`, it is interrupted after that many epochs and tests.

    Return the study's snapshot or, for a space with `tasks`, that of each task.
    """
    from compalign_ray.search import in_process, pack
    from compalign_ray.search.attempt import Attempt
    from compalign_ray.search.driver import run_study

    taken = itertools.count(1)
    advance = Attempt.advance

    def counted_advance(attempt):
        if steps and next(taken) > steps:
            raise KeyboardInterrupt
        return advance(attempt)

    def reach_the_test(error):
        raise error

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Attempt, "advance", counted_advance)
        patch.setattr(pack, "explain", reach_the_test)
        run_study(space, str(out), in_process.InProcess(), reporter, elapsed)
    snapshots = read_study(out).snapshots()
    return snapshots.get("", snapshots)


def weigh_ensembles(patch, *weights):
    """Give each ensemble in turn the next of `weights` or, without any, give all its cells an equal share."""
    from compalign_ray.search.selection import Selection

    given = iter(weights)

    def select(_mixing, dev, _out_of_fold):
        shares = np.array(next(given, [1 / len(dev)] * len(dev)))
        return Selection(shares, shares[:, None].repeat(dev.shape[2], 1))

    patch.setattr("compalign_ray.search.ensemble.select", select)


def read_study(out):
    from compalign_ray.store.opening import open_study

    return open_study(str(out), latest=True)


def committed(out):
    """Every epoch record in the store, by trial and epoch."""
    from compalign_ray.store.trial_files import TrialFiles

    files = read_study(out).files
    histories = {name: TrialFiles(files, name).history() for name in files.names("trials")}
    return {(name, record.epoch): record for name, history in histories.items() for record in history.epochs}


def numbers(snapshot):
    """All that must be the same in a broken and an unbroken run, down to the checkpoints' bytes."""
    return {
        trial.id: (
            [(e.dev_score, e.dev_loss, e.measures, e.checkpoint_sha256) for e in snapshot.history(trial).epochs],
            (test := snapshot.history(trial).test) and (test.score, test.loss),
        )
        for trial in snapshot.trials()
    }


def run_arguments(out, *changes, address=None):
    sets = [word for change in (*TINY, *changes) for word in ("--set", change)]
    return ["run", "demo", "--out", str(out), *sets, *(["--address", address] if address else [])]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.2)
    return result


class Command:
    """`compalign-search` in a process group of its own, as a shell would start it."""

    def __init__(self, arguments, folder, prefix=(), **options):
        folder.mkdir(exist_ok=True)
        self.logs = [folder / f"{name}-{time.monotonic_ns()}.log" for name in ("stdout", "stderr")]
        with self.logs[0].open("w") as stdout, self.logs[1].open("w") as stderr:
            command = [*prefix, sys.executable, "-m", "compalign_ray", *map(str, arguments)]
            self.process = psutil.Popen(command, stdout=stdout, stderr=stderr, start_new_session=True, **options)
        self.seen = set()

    stdout = property(lambda self: self.logs[0].read_text())
    stderr = property(lambda self: self.logs[1].read_text())

    def family(self):
        """Every process that it has been seen to start and that still lives."""
        with suppress(psutil.Error):
            self.seen.update(self.process.children(recursive=True))
        return [process for process in self.seen if alive(process)]

    def until(self, condition):
        def check():
            self.family()
            assert self.process.poll() is None, f"the run ended early:\n{self.stderr}"
            return condition()

        return wait_for(check)

    def workers(self):
        """Its trial actors, as soon as it has any."""
        return self.until(lambda: workers(self.family()))

    def finish(self, seconds=300):
        wait_for(lambda: self.family() is None or self.process.poll() is not None, seconds)
        return self.process.returncode

    def end(self):
        for process in (*self.family(), self.process):
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


_known_workers = set()


def workers(processes):
    """The trial actors, which `tune.with_parameters` names.

    Ray rewrites a worker's title at each call, so one look may miss it. A worker that was seen once stays known.
    """
    for process in processes:
        with suppress(psutil.Error):
            if any(word.startswith("ray::_Inner") for word in process.cmdline()):
                _known_workers.add(process)
    return [process for process in processes if process in _known_workers]


@contextmanager
def started(arguments, folder, **options):
    command = Command(arguments, folder, **options)
    try:
        yield command
    finally:
        command.end()


def finished(arguments, folder, code=0, **options):
    with started(arguments, folder, **options) as command:
        assert command.finish() == code, command.stderr
    assert "Traceback" not in command.stderr
    return command


@contextmanager
def tensorboard(logdir):
    """A real TensorBoard server. Yields its address."""
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", str(logdir), "--host", "127.0.0.1", "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(word for line in server.stderr for word in line.split() if word.startswith("http://127"))
        finally:
            for process in (*server.children(recursive=True), server):
                process.kill()
