import hashlib
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from compalign_ray.errors import InputError
from compalign_ray.inputs.downloads import VECTORS, Download, download, download_folder
from compalign_ray.progress import SILENT
from tests.support import Notes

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
        ("absent", {}, "answered 404"),
    ],
)
def test_a_bad_transfer_is_named_and_leaves_nothing(server, tmp_path, path, checks, message):
    with pytest.raises(InputError, match=message):
        download("v", Download(f"{server.url}/{path}", **checks), SILENT)
    assert list((tmp_path / "downloads/v").iterdir()) == []


def test_glove_is_pinned_to_one_revision_and_its_checksum():
    glove = VECTORS["glove-840b"]
    assert "/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/" in glove.url
    assert glove.sha256 == "f47355dd5b267bd10f08671e513790690233c76a9ffd73aa915d78f894a8912e"


def test_a_damaged_download_is_fetched_again_even_with_no_known_checksum(server):
    source = Download(f"{server.url}/good")
    download("v", source, SILENT).write_bytes(CONTENT[::-1])
    assert download("v", source, SILENT).read_bytes() == CONTENT


def test_what_the_first_release_downloaded_is_not_fetched_again(server, tmp_path):
    (tmp_path / "downloads/v").mkdir(parents=True)
    (tmp_path / "downloads/v/good").write_bytes(CONTENT)
    assert download("v", Download(f"{server.url}/good", SHA256), SILENT).read_bytes() == CONTENT
    assert server.requests == []


def test_without_a_cache_a_process_downloads_once_and_says_so(server, tmp_path):
    (tmp_path / "downloads").touch()
    sources = [Download(f"{server.url}/{name}", SHA256) for name in ("dev", "test")]
    reporter = Notes()
    for _ in range(2):
        folder = download_folder("v", sources, reporter)
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"dev": CONTENT, "test": CONTENT}
    assert server.requests == ["/dev", "/test"]
    assert ["Set COMPALIGN_CACHE" in note for note in reporter.notes] == [True]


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
