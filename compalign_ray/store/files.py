"""The few operations that a study needs of a folder or a bucket."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from uuid import uuid4

from compalign_ray.errors import InputError, StoreError, StudyDeleted
from compalign_ray.progress import Reporter

GIVE_UP = threading.Event()
"""Set when the user stops the program, so that no thread goes on waiting for a server."""


class Files(ABC):
    """A set of files whose keys are relative and use `/`. A reader sees the whole of a file or none of it."""

    location: str
    vacated = False
    """Set when a new study has been given up, so that `exclusive` leaves no lock or lease behind."""
    _marker: tuple[str, bytes] | None = None

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """Return the file's content, or None if there is no such file."""

    @abstractmethod
    def write(self, key: str, data: bytes) -> None:
        """Write the file, and replace any that has the same key."""

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists. Of any number of writers, exactly one wins."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete the file, if it exists."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """List the files and folders directly in `folder`."""

    @abstractmethod
    def walk(self, key: str) -> list[str]:
        """List the file `key`, or every file under the folder `key`. A symbolic link counts as a file."""

    @abstractmethod
    def copy(self, source: str, key: str) -> None:
        """Write the content of the file `source` to the file `key`."""

    @abstractmethod
    def prune(self, folder: str) -> None:
        """Delete `folder` and the folders under it, where they hold no file."""

    @abstractmethod
    def exclusive(self, reporter: Reporter) -> AbstractContextManager[Callable[[], None]]:
        """Be the only driver here. Yields a function that raises if that is no longer so."""

    def place(self, key: str) -> str:
        return f"{self.location}/{key}"

    def guard(self, key: str, data: bytes) -> None:
        """Refuse every later write once the file `key` no longer holds `data`.

        A write makes the folders that it needs, so it would otherwise rebuild a part of a study that was deleted.
        """
        self._marker = (key, data)

    def unguard(self) -> None:
        self._marker = None

    def check_guard(self) -> None:
        """Raise if the file named to `guard` has gone or changed. Every write and every driver's check calls this."""
        if self._marker is None:
            return
        key, expected = self._marker
        found = self.read(key)
        if found is None:
            raise deleted(self.location)
        if found != expected:
            raise taken_over(self.location)

    def check_writable(self) -> None:
        """Raise InputError unless a study can be kept here safely."""
        key = f"write-check-{uuid4().hex}"
        try:
            self.names("")
            conditional = self.create(key, b"first") and not self.create(key, b"second")
            self.delete(key)
        except StoreError as error:
            raise InputError(f"{error} Or choose another --out.") from None
        if not conditional:
            raise InputError(
                f"{self.location} ignores conditional writes (If-None-Match), which keep results safe. "
                "Upgrade the server or choose another --out."
            )


def deleted(location: str) -> StudyDeleted:
    return StudyDeleted(
        f"{location} was deleted, moved or emptied while the run was using it. "
        "Put it back and run the same command to resume, or run that command now to start again."
    )


def taken_over(location: str) -> StoreError:
    return StoreError(f"Another run took over {location}. `compalign-search status` shows how far it is.")


class InUse(InputError):
    """Another process has the place to itself."""


def second_driver(location: str) -> InUse:
    return InUse(
        f"Another run is using {location}. Wait for it, stop it, or choose another --out. "
        "`compalign-search status` shows how far it is."
    )
