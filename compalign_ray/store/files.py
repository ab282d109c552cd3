"""The few operations that a study needs of a folder or a bucket."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from uuid import uuid4

from compalign_ray.errors import InputError, StoreError
from compalign_ray.progress import Reporter

GIVE_UP = threading.Event()
"""Set when the user stops the program, so that no thread goes on waiting for a server."""


class Files(ABC):
    """Keys are relative and use `/`. A reader sees the whole of a file or none of it."""

    location: str

    @abstractmethod
    def read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def write(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists. Of any number of writers, exactly one wins."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The files and folders directly in `folder`."""

    @abstractmethod
    def exclusive(self, reporter: Reporter) -> AbstractContextManager[Callable[[], None]]:
        """Be the only driver here. Yields a function that raises if that is no longer so."""

    def place(self, key: str) -> str:
        return f"{self.location}/{key}"

    def check_writable(self) -> None:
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


def second_driver(location: str) -> InputError:
    return InputError(
        f"Another run is using {location}. Wait for it, stop it, or choose another --out. "
        "`compalign-search status` shows how far it is."
    )
