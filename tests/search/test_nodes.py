"""A study on a cluster of a head and two workers, each worker with one logical GPU."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest
import torch

from tests.encoders.tiny import tiny_encoder
from tests.search.test_faults import SLOW, assert_unbroken, more_epochs
from tests.support import SECRET_KEY, committed, finished, run_arguments, started, wait_for, workers

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


@pytest.fixture
def cluster(bucket, monkeypatch, tmp_path_factory):
    """Its nodes start in another folder than the driver, and share only S3 with it."""
    (home := tmp_path_factory.mktemp("h")).joinpath("ray_bootstrap_config.yaml").write_text("{}")
    scratch = Path(f"/tmp/ray-test-{os.getpid()}")
    settings = {"HOME": home, "RAY_TMPDIR": scratch, "RAY_AUTH_MODE": "token"}
    for name, value in {**settings, "COMPALIGN_LEASE_SECONDS": 3}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(HERE)
    with psutil.Popen([sys.executable, "-P", HERE / "nodes.py"], stdin=PIPE, stdout=PIPE, text=True, cwd=home) as nodes:
        nodes.address = next(line for line in nodes.stdout if line.startswith("address")).split()[1]
        nodes.trials = lambda: workers(nodes.children(recursive=True))
        nodes.scratch = scratch
        yield nodes
        for process in (*nodes.children(recursive=True), nodes):
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


def test_half_gpus_and_a_removed_node(cluster, bucket, tmp_path, unbroken_numbers):
    out, changes = f"{bucket}/study", (*SLOW, "samples=6", "asha={max_epochs: 12, grace_epochs: 12}")
    arguments = run_arguments(out, *changes, "resources.gpu=0.5", address=cluster.address)
    with started(arguments, tmp_path) as command:
        command.until(lambda: len(cluster.trials()) == 4)
        more_epochs(command, out, 8)
        seen = [committed(out)]
        print(file=cluster.stdin, flush=True)
        command.until(lambda: len(cluster.trials()) <= 2)
        more_epochs(command, out, 4)
        command.process.terminate()
        assert command.finish(15) == 130
    assert "hold a GPU that torch cannot use" in command.stderr or torch.cuda.is_available()
    wait_for(lambda: not cluster.trials(), 15)
    seen.append(committed(out))
    finished(arguments, tmp_path)
    assert_unbroken(out, unbroken_numbers(*changes), *seen)

    refused = finished(run_arguments(out, "resources.cpu=3", address=cluster.address), tmp_path, code=2)
    assert "no node can give a trial 3 CPUs and 1 GPUs" in refused.stderr
    logs = [path for path in cluster.scratch.rglob("*") if path.is_file()]
    assert logs
    assert [path for path in logs if SECRET_KEY.encode() in path.read_bytes()] == []


def test_a_folder_that_a_node_cannot_see_stops_the_run_and_suggests_s3(cluster, tmp_path):
    """The driver gets a mount namespace of its own, so its OUT is an empty folder to the nodes."""
    (out := tmp_path / "out").mkdir()
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', str(out)]
    if not shutil.which("unshare") or psutil.Popen([*private, "true"]).wait():
        pytest.skip("a mount namespace needs root")
    command = finished(run_arguments(out, address=cluster.address), tmp_path, code=1, prefix=private)
    assert "is not what the driver sees there. On a cluster, use --out s3://" in command.stderr


def test_nodes_encode_and_fine_tune_with_an_encoder_that_they_get_from_the_driver(
    cluster, bucket, tmp_path, unbroken_numbers
):
    changes = (
        f"embeddings.T={{tokens: {tiny_encoder(tmp_path / 'encoder', seed=5)}}}",
        "grid={model: [lstm-classify, fine-tune], views: [T+A]}",
        "samples=1",
        "resources.gpu=0",
    )
    cache = {"COMPALIGN_CACHE": str(tmp_path / "cache")}
    finished(run_arguments(f"{bucket}/study", *changes, address=cluster.address), tmp_path, env=os.environ | cache)
    assert len(list((tmp_path / "cache/encodings").iterdir())) == 3
    assert len(list(Path(os.environ["COMPALIGN_CACHE"]).glob("encoders/*/model.safetensors"))) == 1
    assert_unbroken(f"{bucket}/study", unbroken_numbers(*changes))
