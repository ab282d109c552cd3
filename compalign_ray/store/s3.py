"""A study, or an input, under a prefix of an S3 bucket. Credentials come from boto3's own chain."""

import io
import random
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectionError,
    HTTPClientError,
    IncompleteReadError,
    NoCredentialsError,
)

from compalign_ray.errors import StoreError
from compalign_ray.progress import Reporter
from compalign_ray.store.files import GIVE_UP, Files
from compalign_ray.store.lease import Lease

T = TypeVar("T")
MULTIPART_BYTES = 8 * 2**20
_PASSING = {"SlowDown", "RequestTimeout", "ConditionalRequestConflict", "Throttling", "TooManyRequests"}
_CREDENTIALS = "Check the credentials (environment, ~/.aws or instance profile) and what they may do there."
_ADVICE = {"NoSuchBucket": "Create the bucket, or correct its name."}


def _code(error: ClientError) -> str:
    return str(error.response["Error"].get("Code"))


def _is_passing(error: Exception) -> bool:
    if isinstance(error, ClientError):
        status = error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
        return _code(error) in _PASSING or (status >= 500 and status not in (501, 507))
    return isinstance(error, ConnectionError | HTTPClientError | IncompleteReadError | Boto3Error)


def _explain(error: Exception) -> str:
    # Only the kind of error is quoted: a server's own words can repeat parts of the request.
    if isinstance(error, ClientError):
        full = error.response["ResponseMetadata"].get("HTTPStatusCode") == 507
        advice = "The server is full. Free some space." if full else _ADVICE.get(_code(error), _CREDENTIALS)
        return f"{_code(error)}. {'Try again later.' if _is_passing(error) else advice}"
    if isinstance(error, NoCredentialsError):
        return f"no credentials were found. {_CREDENTIALS}"
    if _is_passing(error):
        return "the server does not answer. Check the network and AWS_ENDPOINT_URL."
    return f"{type(error).__name__}. Check the bucket's name, AWS_ENDPOINT_URL and the AWS profile."


class S3Files(Files):
    def __init__(self, location: str, patience: float) -> None:
        self.location = location.rstrip("/")
        self.bucket, _, prefix = self.location.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        self.patience = patience
        """Seconds for which a request is tried again, with back-off, before it counts as failed."""

    @cached_property
    def client(self) -> Any:
        config = Config(connect_timeout=5, read_timeout=30, max_pool_connections=32, retries={"total_max_attempts": 1})
        return boto3.session.Session().client("s3", config=config)

    def _patiently(self, action: str, key: str, request: Callable[..., T]) -> T:
        deadline, pause = None, 0.1
        while True:
            try:
                return request(Bucket=self.bucket, Key=self.prefix + key)
            except (BotoCoreError, Boto3Error, ClientError, ValueError) as error:
                deadline = deadline or time.monotonic() + self.patience
                if not _is_passing(error) or time.monotonic() > deadline or GIVE_UP.is_set():
                    raise StoreError(f"Cannot {action} {self.place(key)}: {_explain(error)}") from None
            GIVE_UP.wait(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 5)

    def read(self, key: str) -> bytes | None:
        def request(**where: str) -> bytes | None:
            try:
                return self.client.get_object(**where)["Body"].read()
            except self.client.exceptions.NoSuchKey:
                return None

        return self._patiently("read", key, request)

    def write(self, key: str, data: bytes) -> None:
        def request(**where: str) -> None:
            if len(data) < MULTIPART_BYTES:
                self.client.put_object(Body=data, **where)
            else:
                self.client.upload_fileobj(io.BytesIO(data), **where)

        self._patiently("write", key, request)

    def create(self, key: str, data: bytes) -> bool:
        def request(**where: str) -> bool:
            try:
                self.client.put_object(Body=data, IfNoneMatch="*", **where)
            except ClientError as error:
                if _code(error) != "PreconditionFailed":
                    raise
                return False
            return True

        # A try whose answer was lost may have won, and then it is what the next try loses to.
        return self._patiently("write", key, request) or self.read(key) == data

    def delete(self, key: str) -> None:
        self._patiently("delete", key, lambda **where: self.client.delete_object(**where))

    def _pages(self, key: str, **options: str) -> list[dict[str, Any]]:
        def request(Bucket: str, Key: str) -> list[dict[str, Any]]:
            return list(self.client.get_paginator("list_objects_v2").paginate(Bucket=Bucket, Prefix=Key, **options))

        return self._patiently("list", key, request)

    def names(self, folder: str) -> list[str]:
        folder = f"{folder}/" if folder else ""
        keys = [
            entry[field]
            for page in self._pages(folder, Delimiter="/")
            for group, field in (("Contents", "Key"), ("CommonPrefixes", "Prefix"))
            for entry in page.get(group, [])
        ]
        return [name for key in keys if (name := key.removeprefix(self.prefix + folder).rstrip("/"))]

    def versions(self, name: str) -> dict[str, str]:
        """The ETag of the object `name`, or of every object in the folder `name`."""
        found = {
            entry["Key"].removeprefix(self.prefix): entry["ETag"]
            for page in self._pages(name)
            for entry in page.get("Contents", [])
        }
        if name in found:
            return {name: found[name]}
        return {key: tag for key, tag in found.items() if key.startswith(f"{name}/") and not key.endswith("/")}

    def download(self, key: str, target: Path) -> None:
        self._patiently("read", key, lambda **where: self.client.download_file(Filename=str(target), **where))

    def exclusive(self, reporter: Reporter) -> AbstractContextManager[Callable[[], None]]:
        return Lease(self, reporter)
