"""Make an S3 client from the credentials that boto3's chain finds just now."""

from typing import Any

import boto3
import botocore.loaders
import botocore.session
from botocore.config import Config
from botocore.exceptions import ConnectTimeoutError, NoCredentialsError, ReadTimeoutError

from compalign_ray.errors import StoreError

_SERVICE_MODELS = botocore.loaders.create_loader()
"""All clients share this, since reading S3's description would take most of the time to make each one."""
_CHARACTER_NAMES = {"\r": "a carriage return", "\n": "a line break", "\t": "a tab"}


class MalformedKey(StoreError):
    """An AWS key holds a character that cannot be part of it."""

    exit_code = 2


def new_client(location: str) -> Any:
    """Return a client, or raise if there are no credentials, since a client without them never looks again."""
    core = botocore.session.get_session()
    core.register_component("data_loader", _SERVICE_MODELS)
    session = boto3.session.Session(botocore_session=core)
    credentials = session.get_credentials()
    if credentials is None:
        raise NoCredentialsError
    _check_keys(credentials, location)
    config = Config(
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=32,
        retries={"mode": "standard"},
        # By default boto3 sends a checksum after a chunked body, which many servers refuse or store as content.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    client = session.client("s3", config=config)
    client.meta.events.register_first("needs-retry.s3", _raise_timeouts)
    return client


def _raise_timeouts(caught_exception: Exception | None, **_: Any) -> None:
    """Keep botocore from waiting out a timeout several times over, since Ctrl-C cannot end that wait."""
    if isinstance(caught_exception, ConnectTimeoutError | ReadTimeoutError):
        raise caught_exception


def _check_keys(credentials: Any, location: str) -> None:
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
