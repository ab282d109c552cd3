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
import botocore.loaders
import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError, NoCredentialsError

from compalign_ray.errors import StoreError
from compalign_ray.progress import Reporter
from compalign_ray.store.files import GIVE_UP, Files
from compalign_ray.store.lease import Lease, lease_seconds
from compalign_ray.store.s3_faults import ERRORS, check_keys, diagnose, error_code

T = TypeVar("T")
MULTIPART_BYTES = 8 * 2**20
_SERVICE_MODELS = botocore.loaders.create_loader()
"""All clients share this, since reading S3's description would take most of the time to make each one."""


class S3Files(Files):
    """The objects under a prefix. A request that fails for a passing reason is tried again."""

    def __init__(self, location: str, patience: float) -> None:
        self.location = location.rstrip("/")
        self.bucket, _, prefix = self.location.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        self.patience = patience
        """Seconds for which a request is tried again, with back-off, before it counts as failed."""

    @cached_property
    def client(self) -> Any:
        """The client is made only once there are credentials, since one without them never looks again."""
        core = botocore.session.get_session()
        core.register_component("data_loader", _SERVICE_MODELS)
        session = boto3.session.Session(botocore_session=core)
        credentials = session.get_credentials()
        if credentials is None:
            raise NoCredentialsError
        check_keys(credentials, self.location)
        config = Config(
            connect_timeout=5,
            read_timeout=30,
            max_pool_connections=32,
            retries={"total_max_attempts": 1},
            # By default boto3 sends a checksum after a chunked body, which many servers refuse or store as content.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return session.client("s3", config=config)

    def _patiently(self, action: str, key: str, request: Callable[..., T]) -> T:
        first_failure = None
        pause = 0.1
        while True:
            try:
                return request(Bucket=self.bucket, Key=self.prefix + key)
            except ERRORS as error:
                fault = diagnose(error)
                first_failure = first_failure or time.monotonic()
                waited = time.monotonic() - first_failure
                if waited >= fault.share_of_patience * self.patience or GIVE_UP.is_set():
                    raise StoreError(f"Cannot {action} {self.place(key)}: {fault.explanation}") from None
            GIVE_UP.wait(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 5)

    def read(self, key: str) -> bytes | None:
        def request(**where: str) -> bytes | None:
            try:
                return self.client.get_object(**where)["Body"].read()
            except ClientError as error:
                if error_code(error) != "NoSuchKey":
                    raise
                return None

        return self._patiently("read", key, request)

    def write(self, key: str, data: bytes) -> None:
        def request(**where: str) -> None:
            if len(data) < MULTIPART_BYTES:
                self.client.put_object(Body=data, **where)
            else:
                self.client.upload_fileobj(io.BytesIO(data), **where)

        self.check_guard()
        self._patiently("write", key, request)

    def create(self, key: str, data: bytes) -> bool:
        def request(**where: str) -> bool:
            try:
                self.client.put_object(Body=data, IfNoneMatch="*", **where)
            except ClientError as error:
                if error_code(error) != "PreconditionFailed":
                    raise
                return False
            return True

        self.check_guard()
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
        keys = []
        for page in self._pages(folder, Delimiter="/"):
            keys += [entry["Key"] for entry in page.get("Contents", [])]
            keys += [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
        return [name for key in keys if (name := key.removeprefix(self.prefix + folder).rstrip("/"))]

    def versions(self, name: str) -> dict[str, str]:
        """Return the ETag of the object `name`, or of every object in the folder `name`."""
        found = {
            entry["Key"].removeprefix(self.prefix): entry["ETag"]
            for page in self._pages(name)
            for entry in page.get("Contents", [])
        }
        if name in found:
            return {name: found[name]}
        return {key: tag for key, tag in found.items() if key.startswith(f"{name}/") and not key.endswith("/")}

    def walk(self, key: str) -> list[str]:
        return list(self.versions(key))

    def copy(self, source: str, key: str) -> None:
        original = {"Bucket": self.bucket, "Key": self.prefix + source}
        self.check_guard()
        self._patiently("write", key, lambda **where: self.client.copy(original, **where))

    def prune(self, folder: str) -> None:
        """Do nothing, since S3 has no empty folders."""

    def download(self, key: str, target: Path) -> None:
        self._patiently("read", key, lambda **where: self.client.download_file(Filename=str(target), **where))

    def check_writable(self) -> None:
        lease_seconds()  # a bad setting is refused before the data are prepared
        super().check_writable()

    def exclusive(self, reporter: Reporter) -> AbstractContextManager[Callable[[], None]]:
        return Lease(self, reporter)
