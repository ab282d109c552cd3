"""What a failed S3 request means: its cause and fix, and whether to try it again."""

from dataclasses import dataclass
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectionError,
    CredentialRetrievalError,
    HTTPClientError,
    IncompleteReadError,
    NoCredentialsError,
    SSLError,
)

from compalign_ray.errors import StoreError

ERRORS = (BotoCoreError, Boto3Error, ClientError, ValueError)
_BUSY = {"SlowDown", "RequestTimeout", "ConditionalRequestConflict", "Throttling", "TooManyRequests"}
_CHECK_CREDENTIALS = "Check the credentials (environment, ~/.aws or instance profile) and what they may do there."
_CHARACTER_NAMES = {"\r": "a carriage return", "\n": "a line break", "\t": "a tab"}


class MalformedKey(StoreError):
    """An AWS key holds a character that cannot be part of it."""

    exit_code = 2


@dataclass(frozen=True)
class Fault:
    """The diagnosis of one failed request."""

    explanation: str
    """The cause and the fix. It never quotes the server, whose words can repeat parts of the request."""
    share_of_patience: float = 0.0
    """How much of the caller's patience to spend on further tries: 1 for an outage, 0 if waiting cannot help."""


def error_code(error: ClientError) -> str:
    return str(error.response["Error"].get("Code"))


def diagnose(error: Exception) -> Fault:
    """Say what one of ERRORS means."""
    if isinstance(error, ClientError):
        return _diagnose_answer(error)
    if isinstance(error, NoCredentialsError | CredentialRetrievalError):
        # An instance profile's service misses a look-up now and then, but more often there are no credentials.
        return Fault(f"no credentials were found. {_CHECK_CREDENTIALS}", share_of_patience=0.1)
    if isinstance(error, SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return Fault(
            "the server's TLS certificate is not trusted. Set AWS_CA_BUNDLE to the certificate of the authority "
            "that signed it, and check that it is in date and names the host in AWS_ENDPOINT_URL."
        )
    if isinstance(error, SSLError) and _is_about_the_bundle(error):
        return Fault("the trusted certificates cannot be read. Set AWS_CA_BUNDLE to a readable PEM file.")
    if isinstance(error, ConnectionError | HTTPClientError | IncompleteReadError | Boto3Error):
        return Fault("the server does not answer. Check the network and AWS_ENDPOINT_URL.", share_of_patience=1)
    return Fault(f"{type(error).__name__}. Check the bucket's name, AWS_ENDPOINT_URL and the AWS profile.")


def _is_about_the_bundle(error: SSLError) -> bool:
    return any(sign in str(error) for sign in ("[X509", "No such file", "Permission denied", "Is a directory"))


def _diagnose_answer(error: ClientError) -> Fault:
    code = error_code(error)
    status = error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
    if status == 507:
        return Fault(f"{code}. The server is full. Free some space.")
    if code in _BUSY or (status >= 500 and status != 501):
        return Fault(f"{code}. Try again later.", share_of_patience=1)
    if code == "NoSuchBucket":
        return Fault(f"{code}. Create the bucket, or correct its name.")
    return Fault(f"{code}. {_CHECK_CREDENTIALS}")


def check_keys(credentials: Any, location: str) -> None:
    """Refuse botocore's credentials if a key holds a stray character, which would pass for an outage or a refusal."""
    keys = credentials.get_frozen_credentials()
    source = "the environment" if credentials.method == "env" else "the AWS profile"
    named = {
        "AWS_ACCESS_KEY_ID": keys.access_key,
        "AWS_SECRET_ACCESS_KEY": keys.secret_key,
        "AWS_SESSION_TOKEN": keys.token,
    }
    for name, key in named.items():
        if key and (stray := _stray_part(key, sent=name != "AWS_SECRET_ACCESS_KEY")):
            raise MalformedKey(
                f"Cannot use {location}: {name} in {source} has {stray}. Set it again without that; "
                "it comes from pasting, or from a file with Windows line ends."
            )


def _stray_part(key: str, *, sent: bool) -> str | None:
    """Describe what does not belong in the key. One that is `sent` in a header has to be ASCII."""
    for character in key:
        if not character.isprintable():
            return _CHARACTER_NAMES.get(character, "an invisible character")
    if key != key.strip():
        return "a space at one end"
    if key[0] in "'\"“‘" and key[-1] in "'\"”’":
        return "quotation marks around it"
    if sent and not key.isascii():
        return "a character that is not ASCII"
    return None
