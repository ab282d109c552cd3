"""A study, or an input, under a prefix of an S3 bucket. Credentials come from boto3's own chain."""

import io
import random
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from botocore.exceptions import ClientError

from compalign_ray.errors import StoreError
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.store.files import GIVE_UP, Files
from compalign_ray.store.lease import Lease, lease_seconds
from compalign_ray.store.s3_client import new_client
from compalign_ray.store.s3_faults import Cure, Fault, diagnose, error_code

T = TypeVar("T")
MULTIPART_BYTES = 8 * 2**20


class S3Files(Files):
    """The objects under a prefix. A request that fails for a passing reason is tried again."""

    def __init__(self, location: str, patience: float) -> None:
        self.location = location.rstrip("/")
        self.bucket, _, prefix = self.location.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        self.patience = patience
        """Seconds for which a request is tried again, with back-off, before it counts as failed."""
        self._client: Any = None
        """Is dropped when its credentials fail, so that the next request looks for new ones."""
        self._making_client = threading.Lock()
        self._reporter = SILENT
        self._has_answered = False
        self._has_asked_for_renewal = False

    @property
    def client(self) -> Any:
        with self._making_client:
            self._client = client = self._client or new_client(self.location)
        return client

    def _patiently(self, action: str, key: str, request: Callable[..., T]) -> T:
        """Go on where botocore's retries end.

        Those are a few quick tries from a quota that an outage uses up. They neither cover a response's body nor
        read a credentials file again.
        """
        first_failure, pause = None, 0.1
        cures_tried: set[Cure] = set()
        while True:
            try:
                result = request(Bucket=self.bucket, Key=self.prefix + key)
            except Exception as error:
                if (fault := diagnose(error)) is None:
                    raise
            else:
                self._has_answered, self._has_asked_for_renewal = True, False
                return result
            if fault.cure in (Cure.RENEWAL, Cure.OTHER_KEYS):
                self._client = None
            first_failure = first_failure or time.monotonic()
            again = fault.cure in cures_tried
            if time.monotonic() - first_failure >= self._seconds_to_wait(fault.cure, again) or GIVE_UP.is_set():
                raise StoreError(f"Cannot {action} {self.place(key)}: {fault.explanation}")
            if again and fault.cure is Cure.RENEWAL:
                self._ask_for_renewal(fault)
            cures_tried.add(fault.cure)
            GIVE_UP.wait(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 5)

    def _seconds_to_wait(self, cure: Cure, again: bool) -> float:
        """`again` says whether the request has already failed in this way."""
        if cure is Cure.NONE or (cure is Cure.OTHER_KEYS and again):
            return 0
        if cure is Cure.RENEWAL and not self._has_answered:
            return self.patience / 10  # credentials that have never worked are more likely wrong than late
        return self.patience

    def _ask_for_renewal(self, fault: Fault) -> None:
        if not self._has_asked_for_renewal:
            self._has_asked_for_renewal = True
            minutes = self._seconds_to_wait(fault.cure, again=True) / 60
            self._reporter.note(
                f"Cannot use {self.location}: {fault.explanation} The run waits up to {minutes:g} minutes for that."
            )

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
        self._reporter = reporter
        return Lease(self, reporter)
