"""One driver for a study on S3, which has no locks: a numbered lease that its holder keeps renewing."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

from compalign_ray.errors import StoreError
from compalign_ray.progress import Reporter
from compalign_ray.store.files import Files, second_driver

RENEWALS = 6
"""How often a lease is renewed within its term."""


class Lease:
    """No clocks are compared: a newcomer watches the lease for one term, and takes over if it never changes."""

    def __init__(self, files: Files, reporter: Reporter) -> None:
        self.files, self.reporter = files, reporter
        self.term = float(os.environ.get("COMPALIGN_LEASE_SECONDS", 60))
        self.number, self.renewed = 0, 0.0
        self.lost = False
        self.ending = threading.Event()
        self.renewer = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Callable[[], None]:
        latest = max((int(name) for name in self.files.names("lease") if name.isdecimal()), default=0)
        if latest:
            self._outwait(f"lease/{latest}")
        self.number, self.renewed = latest + 1, time.monotonic()
        if not self.files.create(f"lease/{self.number}", self._body()):
            raise second_driver(self.files.location)
        self.renewer.start()
        return self.check

    def __exit__(self, *_: object) -> None:
        self.ending.set()
        self.renewer.join(timeout=3)

    def check(self) -> None:
        """Raise if another driver took over. After an outage longer than a term, ask before going on."""
        if time.monotonic() - self.renewed > self.term:
            self._renew()
        if self.lost:
            raise StoreError(f"Another run took over {self.files.location} while this one was out of reach.")

    def _body(self, *, released: bool = False) -> bytes:
        return json.dumps({"beat": uuid4().hex, "seconds": self.term, "released": released}).encode()

    def _outwait(self, key: str) -> None:
        seen = self.files.read(key)
        if seen is None or json.loads(seen)["released"]:
            return
        term, start = json.loads(seen)["seconds"], time.monotonic()
        with self.reporter.stage("Checking that the last run has ended", term) as done:
            while (waited := time.monotonic() - start) < term:
                done(waited)
                time.sleep(min(1.0, term / RENEWALS))
                if (now := self.files.read(key)) != seen:
                    if now and not json.loads(now)["released"]:
                        raise second_driver(self.files.location)
                    return

    def _renew(self) -> None:
        start = time.monotonic()
        self.files.write(f"lease/{self.number}", self._body())
        self.lost = self.lost or str(self.number + 1) in self.files.names("lease")
        self.renewed = start

    def _keep(self) -> None:
        while not self.ending.wait(self.term / RENEWALS):
            with suppress(StoreError):  # `check` raises it, in the driver's own thread
                self._renew()
        with suppress(StoreError):  # then the next driver waits out the term
            self.files.write(f"lease/{self.number}", self._body(released=True))
