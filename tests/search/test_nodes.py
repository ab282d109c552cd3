"""A study on a cluster of a head without CPUs and two workers, each worker with one logical GPU."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, check_output

import psutil
import pytest
import torch

from tests.encoders.tiny import tiny_encoder
from tests.search.test_faults import SLOW, assert_unbroken, more_epochs
from tests.support import (
    SECRET_KEY,
    TINY,
    committed,
    finished,
    numbers,
    read_study,
    run_arguments,
    run_here,
    started,
    tiny_space,
    wait_for,
    workers,
    write_csv,
)

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


class Nodes:
    """A cluster whose nodes start in another folder than the driver, and share only S3 with it."""

    def __init__(self, home):
        self.scratch = Path(f"/tmp/ray-test-{os.getpid()}")
        self.cache = home / "cache"
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.settings = {"HOME": str(home), "RAY_TMPDIR": str(self.scratch), "RAY_AUTH_MODE": "token"}

    def start(self, endpoint):
        env = os.environ | self.settings | {"AWS_ENDPOINT_URL": endpoint, "COMPALIGN_CACHE": str(self.cache)}
        command = [sys.executable, "-P", HERE / "nodes.py"]
        self.process = psutil.Popen(command, stdin=PIPE, stdout=PIPE, text=True, cwd=env["HOME"], env=env)

    def resize(self, with_gpu, without=0):
        print(with_gpu, without, file=self.process.stdin, flush=True)
        self.address = next(line for line in self.process.stdout if line.startswith("address")).split()[1]

    def trials(self):
        return workers(self.process.children(recursive=True))

    def stop(self):
        with self.process:
            for process in (*self.process.children(recursive=True), self.process):
                with suppress(psutil.Error):
                    process.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)


@pytest.fixture(scope="module")
def nodes(minio, tmp_path_factory):
    nodes = Nodes(tmp_path_factory.mktemp("h"))
    nodes.start(minio.url)
    yield nodes
    nodes.stop()


@pytest.fixture
def cluster(nodes, monkeypatch):
    """The tests share one cluster, which each finds whole and idle."""
    for name, value in (nodes.settings | {"COMPALIGN_LEASE_SECONDS": "3"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(HERE)
    nodes.resize(2)
    wait_for(lambda: not nodes.trials(), 15)
    return nodes


def test_a_folder_that_a_node_cannot_see_stops_the_run_and_suggests_s3(cluster, tmp_path):
    """The driver gets a mount namespace of its own, so its OUT is an empty folder to the nodes."""
    (out := tmp_path / "out").mkdir()
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', str(out)]
    if not shutil.which("unshare") or psutil.Popen([*private, "true"]).wait():
        pytest.skip("a mount namespace needs root")
    arguments = run_arguments(out, "grid.model=[lstm-classify]", "samples=1", address=cluster.address)
    command = finished(arguments, tmp_path, code=1, prefix=private)
    assert "is not what the driver sees there. On a cluster, use --out s3://" in command.stderr


@pytest.mark.rehearsal
def test_nodes_encode_and_fine_tune_with_an_encoder_that_they_get_from_the_driver(
    cluster, bucket, tmp_path, unbroken_numbers
):
    changes = (
        f"embeddings.T={{tokens: {tiny_encoder(tmp_path / 'encoder', seed=5)}}}",
        "grid={model: [lstm-classify, fine-tune], views: [T+A]}",
        "samples=1",
    )
    cache = {"COMPALIGN_CACHE": str(tmp_path / "cache")}
    arguments = run_arguments(f"{bucket}/study", *changes, address=cluster.address)
    said = finished(arguments, tmp_path, env=os.environ | cache).stderr
    assert "core_worker" not in said
    assert "Ray counts a GPU on" in said or torch.cuda.is_available()
    assert len(list((tmp_path / "cache/encodings").iterdir())) == 3
    assert len(list(cluster.cache.glob("encoders/*/model.safetensors"))) == 1
    assert_unbroken(f"{bucket}/study", unbroken_numbers(*changes))


@pytest.mark.rehearsal
def test_a_mixed_study_is_placed_as_declared_and_outlives_two_lost_nodes(cluster, bucket, tmp_path, brake, brake_file):
    """One node with a GPU is lost during encoding, and another during the search, which has a budget."""
    cluster.resize(2, 1)
    out, shards = f"{bucket}/study", tmp_path / "cache/encodings"
    rows = [(f"{'good' if n % 2 else 'bad'} film {n} " + "x" * 5000, n % 2) for n in range(280)]
    changes = (
        f"task={{format: table, train: {write_csv(tmp_path / 'train.csv', [('text', 'label'), *rows])}}}",
        f"embeddings={{T: {{tokens: {tiny_encoder(tmp_path / 'encoder', seed=6)}}}, L: {{learn: 8}}}}",
        "grid={model: ['odd_models:baseline', 'odd_models:small', 'odd_models:other']}",
        "search={lr: [0.01, 0.02]}",
        "samples=1",
        "asha={max_epochs: 6, grace_epochs: 6}",
        "budget=30m",
        "resources={gpu_memory: 16, pack: 2}",
    )
    env = os.environ | {"COMPALIGN_CACHE": str(tmp_path / "cache")}

    def stored():
        return {path: path.stat().st_mtime_ns for path in shards.glob("[!.]*")}

    with started(run_arguments(out, *changes, address=cluster.address), tmp_path, env=env) as command:
        command.until(stored)
        command.process.suspend()
        encoded = stored()
        cluster.resize(1, 1)
        command.process.resume()
        cluster.resize(2, 1)
        command.until(lambda: len(cluster.trials()) >= 2)
        more_epochs(command, out, 3)
        before = committed(out)
        cluster.resize(1, 1)
        assert not read_study(out).snapshot().complete
        brake.release()
        assert command.finish() == 0, command.stderr
    assert "Traceback" not in command.stderr
    assert encoded.items() < stored().items()
    assert before.items() < committed(out).items()
    assert [len(cell.trials) for cell in read_study(out).plan().cells] == [2, 2, 2]
    # The model, its worker's GPUs, and its node's.
    assert set(Path(f"{brake_file}-places").read_text().splitlines()) == {
        "odd_models:baseline 0 0",
        "odd_models:small 1 1.0",
        "odd_models:other 1 1.0",
    }


def test_a_connected_process_keeps_its_connection_and_gets_its_workers_back(cluster, bucket, unbroken_numbers):
    changes = ("grid.model=['odd_models:slow']", "samples=1", "resources.gpu=0")
    command = [sys.executable, "-P", "connected.py", cluster.address, f"{bucket}/study", *TINY, *changes]
    said = check_output(command, text=True, timeout=240)
    assert "all given back" in said
    assert "still open" in said
    assert_unbroken(f"{bucket}/study", unbroken_numbers(*changes))


@pytest.mark.rehearsal
def test_tasks_and_folds_run_side_by_side_with_the_numbers_of_parts_in_turn(cluster, bucket, tmp_path, brake_file):
    """Each part has one trial, which goes on only once another part's has started."""
    changes = (
        "task=null",
        "tasks.plain={format: table, train: 'generated:dev.csv'}",
        "tasks.folded={format: table, train: 'generated:train.csv', folds: 2}",
        "grid={model: ['odd_models:sociable']}",
        "samples=1",
        "confirm={seeds: 1}",
    )
    in_turn = run_here(tiny_space(*changes), tmp_path / "in turn")
    Path(f"{brake_file}-meeting").mkdir()
    finished(run_arguments(f"{bucket}/study", *changes, address=cluster.address), tmp_path)
    expected = list(map(numbers, in_turn.values()))
    assert list(map(len, expected)) == [2, 4]
    assert list(map(numbers, read_study(f"{bucket}/study").snapshots().values())) == expected


@pytest.mark.rehearsal
def test_half_gpus_and_a_removed_node(cluster, bucket, tmp_path, unbroken_numbers, brake):
    out, changes = f"{bucket}/study", (*SLOW, "samples=6", "asha={max_epochs: 12, grace_epochs: 12}")
    with started(run_arguments(out, *changes, "samples=1", address=cluster.address), tmp_path) as command:
        more_epochs(command, out)
        command.process.terminate()
        assert command.finish(15) == 130
    wait_for(lambda: not cluster.trials(), 15)
    seen = [committed(out)]

    with started(run_arguments(out, *changes, "resources.gpu=0.5", address=cluster.address), tmp_path) as command:
        command.until(lambda: len(cluster.trials()) == 4)
        more_epochs(command, out, 8)
        seen.append(committed(out))
        cluster.resize(1)
        command.until(lambda: len(cluster.trials()) <= 2)
        brake.release()
        assert command.finish() == 0, command.stderr
    assert "hold a GPU that torch cannot use" in command.stderr or torch.cuda.is_available()
    assert "Traceback" not in command.stderr
    assert_unbroken(out, unbroken_numbers(*changes), *seen)

    refused = finished(run_arguments(out, "resources.cpu=3", address=cluster.address), tmp_path, code=2)
    assert "no node can give a trial 3 CPUs and 0 GPUs" in refused.stderr
    logs = [path for path in cluster.scratch.rglob("*") if path.is_file()]
    assert logs
    assert [path for path in logs if SECRET_KEY.encode() in path.read_bytes()] == []
