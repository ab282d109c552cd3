"""What S3's answers, certificates and broken connections lead to."""

import pytest
from botocore.exceptions import ReadTimeoutError

from compalign_ray.errors import StoreError
from compalign_ray.store.location import PATIENT, open_files

BAD_TLS_RECORD = b"\x17\x03\x03\x00\x20" + bytes(32)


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


@pytest.mark.slow
def test_what_passes_is_waited_out_and_not_blamed_on_credentials(server, pauses):
    files = open_files("s3://bucket/x", patience=200)
    for status, code in [
        (400, "RequestLimitExceeded"),
        (403, "RequestLimitExceeded"),
        (400, "ThrottlingException"),
        (400, "RequestTimeout"),
        (409, "ConditionalRequestConflict"),
        (408, ""),
        (429, ""),
        (503, "SlowDown"),
        (522, ""),
    ]:
        server.faults = [("refuse", status, code)] * 5
        with pytest.raises(StoreError, match=rf": {code or status}\. Try again later\.$"):
            files.read("key")
        assert files.read("key") == b"stored"


def test_what_lasts_gets_its_own_advice_at_once(server, no_second_try):
    files = open_files("s3://bucket/x", PATIENT)
    for status, code, advice in [
        (403, "RequestTimeTooSkewed", "Set this machine's clock"),
        (400, "IllegalLocationConstraintException", "AWS_DEFAULT_REGION"),
        (400, "InvalidBucketName", "correct its name"),
        (400, "KeyTooLongError", "Check the address"),
        (501, "NotImplemented", "Upgrade"),
        (507, "XMinioStorageFull", "Free some space"),
    ]:
        server.faults = [("refuse", status, code)]
        with pytest.raises(StoreError, match=f"{code}.*{advice}") as error:
            files.write("key", b"")
        assert "credentials" not in str(error.value) and "hunter2" not in str(error.value)


def test_botocore_repeats_a_failed_request_but_not_one_that_timed_out(server, no_second_try, monkeypatch):
    def time_out(**_):
        tries.append(1)
        raise ReadTimeoutError(endpoint_url="")

    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    server.faults = [("refuse", 500, "InternalError")]
    files, tries = open_files("s3://bucket/x", patience=0), []
    assert files.read("key") == b"stored"
    files.client.meta.events.register("before-send.s3", time_out)
    with pytest.raises(StoreError, match="does not answer"):
        files.read("key")
    assert tries == [1]


@pytest.mark.parametrize("garbage", [BAD_TLS_RECORD, b""], ids=["tls", "cut"])
def test_a_body_that_breaks_off_is_fetched_again(garbage, server, pauses, tmp_path):
    files = open_files("s3://bucket/x", patience=100)
    server.faults = [("break_off", garbage)] * 3
    with pytest.raises(StoreError, match="Check the network"):
        files.read("key")
    assert files.read("key") == b"stored"
    server.faults = [("break_off", garbage)]
    files.download("key", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"stored"


def test_a_web_page_in_place_of_a_listing_points_to_the_endpoint(server, pauses):
    server.body = b"<html><body>Sign in<br>"
    with pytest.raises(StoreError, match="AWS_ENDPOINT_URL"):
        open_files("s3://bucket/x").names("")
