import gc
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import settings

from tests.support import ACCESS_KEY, SECRET_KEY

# No test may reach a cloud metadata address, a real AWS account or the user's own cache.
_scratch = tempfile.TemporaryDirectory(prefix="compalign-tests-")
for _name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID=ACCESS_KEY,
    AWS_SECRET_ACCESS_KEY=SECRET_KEY,
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_worker_niceness="0",  # or the trials of one test starve while another test computes
    COMPALIGN_CACHE=_scratch.name,
)
os.environ.setdefault("OMP_NUM_THREADS", "1")

_paths = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))
gc.set_threshold(100_000)  # as in startup/sitecustomize.py

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

LONGEST_FILES = ("search/test_faults.py", "search/test_nodes.py", "search/test_local_ray.py")


def pytest_collection_modifyitems(items):
    """Run the longest files first, so that the two workers of `make test` end together."""
    items.sort(key=lambda item: not item.path.as_posix().endswith(LONGEST_FILES))


@pytest.fixture(autouse=True)
def exact_floats():
    """A test that drives the trainer itself leaves tiny floats flushed to zero, and Hypothesis refuses to run then."""
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


class Minio:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        switches = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
        keys = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, "HOME": str(self.folder)}
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", str(self.folder / "data")]
        self.process = subprocess.Popen(command, env=os.environ | switches | keys, stdout=subprocess.DEVNULL)
        for _ in range(600):
            try:
                return urllib.request.urlopen(f"{self.url}/minio/health/cluster").close()
            except OSError:
                time.sleep(0.1)
        raise AssertionError("MinIO did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("minio is not on PATH; `make test` installs it if micromamba or conda is")
    server = Minio(tmp_path_factory.mktemp("minio"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def bucket(minio, monkeypatch):
    """The address of a new, empty bucket on a real S3 server."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.url)
    name = f"test-{uuid4().hex[:8]}"
    boto3.session.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"
