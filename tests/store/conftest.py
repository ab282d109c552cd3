"""A small HTTPS server on loopback, which stands in for S3 and for the services that issue credentials."""

import datetime
import ipaddress
import os
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from compalign_ray.store import s3


class OneObject(BaseHTTPRequestHandler):
    """Stores a body as it comes, like the servers that know nothing of trailing checksums.

    While the server has `faults`, each request gets the next one: a method's name and its arguments.
    It answers the access keys in `refused` with their status and code.
    """

    protocol_version = "HTTP/1.1"

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.headers += [name.lower() for name in self.headers]
        key = re.search(r"Credential=([^/]*)|$", self.headers.get("Authorization", ""))[1]
        if key in self.server.refused:
            self.refuse(*self.server.refused[key])
        elif self.server.faults:
            name, *arguments = self.server.faults.pop(0)
            getattr(self, name)(*arguments)
        elif self.command == "PUT":
            self.server.body = body
            self.answer(b"")
        else:
            self.answer(self.server.body)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def begin(self, status, length):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("Connection", "close")
        self.end_headers()

    def answer(self, body, status=200):
        self.begin(status, len(body))
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def refuse(self, status, code):
        self.answer(f"<Error><Code>{code}</Code><Message>hunter2</Message></Error>".encode() if code else b"", status)

    def break_off(self, garbage):
        """Send the start of the body, and then bytes that are not part of the TLS stream."""
        self.begin(200, len(self.server.body))
        self.wfile.write(self.server.body[:2])
        os.write(self.connection.fileno(), garbage)

    def log_message(self, *_):
        pass


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(host, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)


@pytest.fixture
def server(tmp_path, monkeypatch):
    write_certificate(tmp_path / "server.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), OneObject) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.body, server.headers, server.faults, server.refused = b"stored", [], [], {}
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "server.pem"))
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # botocore's own pauses are real ones
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between tries take no time, and each counts as `step` seconds. Each calls the next of `events`."""
    pauses = SimpleNamespace(seconds=0, step=100, events=[])

    def pause(_):
        pauses.seconds += pauses.step
        if pauses.events:
            pauses.events.pop(0)()

    monkeypatch.setattr(s3.GIVE_UP, "wait", pause)
    monkeypatch.setattr(s3, "time", SimpleNamespace(monotonic=lambda: 1 + pauses.seconds))
    return pauses


@pytest.fixture
def no_second_try(monkeypatch):
    monkeypatch.setattr(s3.GIVE_UP, "wait", lambda _: pytest.fail("the request was tried again"))
