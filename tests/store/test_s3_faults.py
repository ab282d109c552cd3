"""Credentials, certificates and checksums, against a small HTTPS server on loopback."""

import datetime
import ipaddress
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from botocore.credentials import EnvProvider
from botocore.exceptions import CredentialRetrievalError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from compalign_ray.errors import StoreError
from compalign_ray.store import s3
from compalign_ray.store.location import PATIENT, open_files
from tests.support import invoke


class OneObject(BaseHTTPRequestHandler):
    """Stores a body as it comes, like the servers that know nothing of trailing checksums."""

    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.server.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.answer(b"")

    def do_GET(self):
        self.answer(self.server.body)

    def answer(self, body):
        self.server.headers += [name.lower() for name in self.headers]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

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
        server.body = b"stored"
        server.headers = []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "server.pem"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def no_second_try(monkeypatch):
    monkeypatch.setattr(s3.GIVE_UP, "wait", lambda _: pytest.fail("the request was tried again"))


def test_a_body_goes_over_https_as_it_is(server):
    files = open_files("s3://bucket/x")
    files.write("key", b"content")
    assert files.read("key") == b"content"
    assert [name for name in server.headers if "checksum" in name or "trailer" in name] == []


def test_an_untrusted_certificate_is_named_at_once(server, no_second_try, monkeypatch):
    monkeypatch.delenv("AWS_CA_BUNDLE")
    with pytest.raises(StoreError, match=r"certificate is not trusted\. Set AWS_CA_BUNDLE"):
        open_files("s3://bucket/x", PATIENT).read("key")


@pytest.mark.parametrize("name", ["absent.pem", "garbled.pem"])
def test_an_unreadable_bundle_is_named_at_once(name, server, no_second_try, tmp_path, monkeypatch):
    (tmp_path / "garbled.pem").write_text("not a certificate")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / name))
    with pytest.raises(StoreError, match="Set AWS_CA_BUNDLE to a readable"):
        open_files("s3://bucket/x", PATIENT).read("key")


@pytest.mark.parametrize("error", [None, CredentialRetrievalError(provider="test", error_msg="busy")])
def test_one_missed_credential_lookup_is_tried_again(error, server, monkeypatch):
    load = EnvProvider.load

    def miss_once(_):
        monkeypatch.setattr(EnvProvider, "load", load)
        if error:
            raise error

    monkeypatch.setattr(EnvProvider, "load", miss_once)
    assert open_files("s3://bucket/x", PATIENT).write("key", b"new") is None
    assert server.body == b"new"


def test_missing_credentials_are_reported_after_a_few_tries(monkeypatch):
    lookups = []
    monkeypatch.setattr(EnvProvider, "load", lambda _: lookups.append(1))
    assert "no credentials were found" in invoke("status", "s3://bucket/x", code=1).stderr
    assert len(lookups) <= 5


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("AWS_ACCESS_KEY_ID", "hunter2\r", "a carriage return"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2\r", "a carriage return"),
        ("AWS_SESSION_TOKEN", "hunter2\n", "a line break"),
        ("AWS_SECRET_ACCESS_KEY", "\ufeffhunter2", "an invisible character"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2 ", "a space"),
        ("AWS_SECRET_ACCESS_KEY", '"hunter2"', "quotation marks"),
        ("AWS_ACCESS_KEY_ID", "hunter2…", "a character that is not ASCII"),
    ],
)
def test_a_stray_character_in_a_key_is_named_and_the_key_is_not(name, value, cause, no_second_try, monkeypatch):
    monkeypatch.setenv(name, value)
    stderr = invoke("status", "s3://bucket/x", code=2).stderr
    assert f"{name} in the environment has {cause}" in stderr
    assert "hunter2" not in stderr
