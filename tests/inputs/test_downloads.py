import hashlib
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from compalign_ray.errors import InputError
from compalign_ray.inputs.downloads import Download, download
from compalign_ray.progress import SILENT

CONTENT = b"word 1.0 2.0\n" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/absent":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        time.sleep(1.5 * (self.path == "/slow"))
        return self.wfile.write(CONTENT[: 100 if self.path == "/short" else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPALIGN_CACHE", str(tmp_path))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_good_file_is_fetched_once(server):
    for _ in range(2):
        assert download("v", Download(f"{server.url}/good", SHA256), SILENT).read_bytes() == CONTENT
    assert server.requests == ["/good"]


@pytest.mark.parametrize(
    ("path", "checks", "message"),
    [
        ("short", {}, "cut short"),
        ("good", {"sha256": "0" * 64}, "checksum is wrong"),
        ("good", {"size": 5}, "instead of 5"),
        ("absent", {}, "answered 404"),
    ],
)
def test_a_bad_transfer_is_named_and_leaves_nothing(server, tmp_path, path, checks, message):
    with pytest.raises(InputError, match=message):
        download("v", Download(f"{server.url}/{path}", **checks), SILENT)
    assert {file.name for file in (tmp_path / "downloads/v").iterdir()} <= {".lock"}


def test_offline(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=r"offline.*give its path"):
        download("v", Download(f"{server.url}/good"), SILENT)


@pytest.mark.slow
def test_two_processes_share_one_transfer(server):
    code = (
        "from compalign_ray.inputs.downloads import *;"
        f"print(download('v', Download('{server.url}/slow', '{SHA256}'), Reporter()).stat().st_size)"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(2)]
    assert [int(process.communicate()[0]) for process in processes] == [len(CONTENT)] * 2
    assert server.requests == ["/slow"]
