"""Credentials that are missing, malformed, expired or renewed. Every endpoint is the server on loopback."""

import hashlib
import json
from datetime import timedelta

import botocore.credentials
import pytest
from botocore.credentials import EnvProvider, SSOProvider
from botocore.exceptions import CredentialRetrievalError
from botocore.tokens import SSOTokenProvider

from compalign_ray.errors import StoreError
from compalign_ray.store.location import PATIENT, open_files
from tests.support import ACCESS_KEY, Notes, invoke

SSO_PLACE = "sso_start_url = https://127.0.0.1:9/start\nsso_region = us-east-1"
SSO_ROLE = "sso_account_id = 1\nsso_role_name = trainer"
SSO = f"{SSO_ROLE}\nsso_session = lab\n[sso-session lab]\n{SSO_PLACE}"
LOGIN = "login_session = arn:aws:iam::1:user/alice"
ROLE = "role_arn = arn:aws:iam::000000000001:role/trainer"
KEYS = "aws_access_key_id = {}\naws_secret_access_key = hunter2"


@pytest.fixture
def profile(server, tmp_path, monkeypatch):
    """A function that writes the profile `work`, which is in use, to the file `config` or `credentials`."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_LOGIN_CACHE_DIRECTORY", str(tmp_path))
    for provider in (SSOProvider, SSOTokenProvider):
        monkeypatch.setattr(provider, "_SSO_TOKEN_CACHE_DIR", str(tmp_path))

    def write(text, file="config"):
        (tmp_path / file).write_text(f"[{'profile work' if file == 'config' else 'work'}]\n{text}\n")

    return write


def failure():
    with pytest.raises(StoreError) as error:
        open_files("s3://bucket/x").read("key")
    assert "hunter2" not in str(error.value) and "bucket's name" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("refusal", [(400, "ExpiredToken"), (403, "InvalidAccessKeyId"), (403, "AccessDenied")])
def test_a_renewed_file_is_read_when_the_old_keys_are_refused(refusal, server, profile, pauses):
    profile(KEYS.format("old"), "credentials")
    files = open_files("s3://bucket/x", PATIENT)
    assert files.read("key") == b"stored"
    profile(KEYS.format("new"), "credentials")
    server.refused["old"] = refusal
    files.write("key", b"later")
    assert server.body == b"later"


@pytest.mark.slow
def test_a_run_says_once_that_it_waits_for_a_renewal_and_outlasts_a_half_written_file(server, profile, pauses):
    profile(KEYS.format("old"), "credentials")
    files, reporter = open_files("s3://bucket/x", PATIENT), Notes()
    files.exclusive(reporter)
    assert files.read("key") == b"stored"
    server.refused["old"] = (400, "ExpiredToken")
    with pytest.raises(StoreError, match=r"400\. .*Renew"):  # the answer to HEAD has no code
        files.copy("key", "copy")
    assert pauses.seconds == PATIENT

    drafts = ["", "aws_access_key_id = new", "aws_acc", KEYS.format("new")]
    pauses.events = [lambda draft=draft: profile(draft, "credentials") for draft in drafts]
    assert files.read("key") == b"stored"
    (note,) = reporter.notes
    assert "Renew" in note and "waits up to 10 minutes" in note


def test_nobody_waits_long_for_keys_that_never_worked_or_for_a_missing_right(server, profile, pauses):
    profile(KEYS.format("old"), "credentials")
    server.refused["old"] = (403, "InvalidAccessKeyId")
    files = open_files("s3://bucket/x", PATIENT)
    with pytest.raises(StoreError, match="InvalidAccessKeyId"):
        files.read("key")
    assert pauses.seconds == pauses.step
    server.refused.clear()
    assert files.read("key") == b"stored"
    server.refused["old"] = (403, "AccessDenied")
    with pytest.raises(StoreError, match="what they may do there"):
        files.write("key", b"")
    assert pauses.seconds == 2 * pauses.step


@pytest.mark.slow
def test_keys_in_the_environment_cannot_be_renewed_so_the_run_stops_at_once(server, no_second_try, monkeypatch):
    now = botocore.credentials._local_now()
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", (now + timedelta(minutes=5)).isoformat())
    files = open_files("s3://bucket/x", PATIENT)
    assert files.read("key") == b"stored"
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", (now - timedelta(minutes=5)).isoformat())
    with pytest.raises(StoreError, match="AWS_CREDENTIAL_EXPIRATION"):
        files.read("key")
    for value in ("2001-01-01T00:00:00Z", "2001-01-01T00:00:00", "soon"):
        monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", value)
        assert "AWS_CREDENTIAL_EXPIRATION" in invoke("status", "s3://bucket/x", code=1).stderr
    monkeypatch.delenv("AWS_CREDENTIAL_EXPIRATION")
    server.refused[ACCESS_KEY] = (400, "ExpiredToken")
    assert "in the environment" in failure()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        (SSO, "`aws sso login --profile work`"),
        (f"{SSO_ROLE}\n{SSO_PLACE}", "`aws sso login --profile work`"),
        (SSO_ROLE, "Check the profile work"),
        ("credential_process = /no/such/program", "credential_process"),
        ("credential_process = echo hunter2", "credential_process"),
        ("credential_process = sh -c 'echo hunter2 >&2; exit 1'", "credential_process"),
        (f"{ROLE}\nweb_identity_token_file = /no/such/file", "Check the profile work"),
        ("hunter2", "cannot be parsed"),
    ],
)
def test_a_profile_that_gives_no_credentials_gets_its_own_advice(settings, advice, profile, pauses):
    profile(settings)
    assert advice in failure()


def test_an_unknown_profile_is_named(profile, pauses):
    assert "no AWS profile work" in failure()


@pytest.mark.slow
def test_an_sso_session_that_has_ended_is_told_from_an_sso_service_that_is_busy(server, profile, pauses, tmp_path):
    profile(SSO)
    token = tmp_path / f"{hashlib.sha1(b'lab').hexdigest()}.json"
    token.write_text(json.dumps({"accessToken": "hunter2", "expiresAt": "2001-01-01T00:00:00Z"}))
    assert "`aws sso login --profile work`" in failure()
    token.write_text(json.dumps({"accessToken": "hunter2", "expiresAt": "2999-01-01T00:00:00Z"}))
    server.faults = [("answer", b'{"__type": "UnauthorizedException"}', 401)] * 2
    assert "`aws sso login --profile work`" in failure()
    server.faults = [("answer", b'{"__type": "TooManyRequestsException"}', 429)] * 2
    assert "Try again later" in failure()


def test_a_role_that_cannot_be_assumed_is_not_blamed_on_the_bucket(server, profile, pauses):
    profile(f"{ROLE}\nsource_profile = base\n[profile base]\n{KEYS.format('base')}")
    answer = b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
    server.faults = [("answer", answer, 403)] * 2
    assert "AssumeRole was refused with AccessDenied" in failure()


def test_aws_login_needs_a_package_and_then_a_session(profile, pauses, monkeypatch):
    profile(LOGIN)
    monkeypatch.setattr(botocore.credentials, "EC", None)
    assert "pip install 'botocore[crt]'" in failure()
    monkeypatch.setattr(botocore.credentials, "EC", object())  # which is all that awscrt gives until there is a token
    assert "`aws login --profile work`" in failure()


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
