"""One driver for a study on S3, which has no locks: a numbered lease that its holder keeps renewing."""

import json
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from compalign_ray.errors import InputError, StoreError
from compalign_ray.progress import Reporter
from compalign_ray.store.files import Files, second_driver, taken_over

RENEWALS = 6
"""How often a lease is renewed within its term."""
LONGEST_TERM = 86_400


def lease_seconds() -> float:
    """Return the term of this driver's lease."""
    text = os.environ.get("COMPALIGN_LEASE_SECONDS") or "60"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= LONGEST_TERM:
        raise InputError(
            f"COMPALIGN_LEASE_SECONDS is {text!r}. Set it to a number of seconds above 0 and up to {LONGEST_TERM}, "
            "such as 60, or unset it."
        )
    return seconds


@dataclass(frozen=True)
class _State:
    """What a lease's file says."""

    seconds: float
    released: bool

    def dump(self) -> bytes:
        """Return content that differs at every call, so that a watcher sees each renewal."""
        return json.dumps({"beat": uuid4().hex, "seconds": self.seconds, "released": self.released}).encode()

    @classmethod
    def load(cls, data: bytes) -> "_State | None":
        """Return the state, or None if the file is damaged."""
        with suppress(ValueError, TypeError, KeyError):
            fields = json.loads(data)
            if 0 < fields["seconds"] <= LONGEST_TERM and isinstance(fields["released"], bool):
                return cls(fields["seconds"], fields["released"])
        return None


class Lease:
    """No clocks are compared: a newcomer watches the lease for one term, and takes over if it never changes."""

    def __init__(self, files: Files, reporter: Reporter) -> None:
        self.files = files
        self.reporter = reporter
        self.term = lease_seconds()
        self.number = 0
        self.renewed = 0.0
        self.lost = False
        self.ending = threading.Event()
        self.renewer = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Callable[[], None]:
        latest = max((int(name) for name in self.files.names("lease") if name.isdecimal()), default=0)
        if latest:
            self._outwait(f"lease/{latest}")
        self.number = latest + 1
        self.renewed = time.monotonic()
        if not self.files.create(f"lease/{self.number}", _State(self.term, released=False).dump()):
            raise second_driver(self.files.location)
        self.renewer.start()
        return self.check

    def __exit__(self, *_: object) -> None:
        self.ending.set()
        self.renewer.join(timeout=3)

    def check(self) -> None:
        """Raise if the study is gone or another driver took over. After a long outage, renew before going on."""
        self.files.check_guard()
        if time.monotonic() - self.renewed > self.term:
            self._renew()
        if self.lost:
            raise taken_over(self.files.location)

    def _outwait(self, key: str) -> None:
        """Return once the lease at `key` is released or has lapsed. Raise if its holder renews it."""
        seen = self.files.read(key)
        if seen is None:
            return
        state = _State.load(seen)
        if state is None:
            # A holder that is alive writes the whole file again at its next renewal.
            self.reporter.note(
                f"{self.files.place(key)} is damaged. This run takes over unless another renews it "
                f"within {self.term:g} seconds."
            )
            state = _State(self.term, released=False)
        if state.released:
            return
        start = time.monotonic()
        with self.reporter.stage("Checking that the last run has ended", state.seconds) as done:
            while (waited := time.monotonic() - start) < state.seconds:
                done(waited)
                time.sleep(min(1.0, state.seconds / RENEWALS))
                now = self.files.read(key)
                if now is None:
                    return
                if now != seen and (renewal := _State.load(now)):
                    if renewal.released:
                        return
                    raise second_driver(self.files.location)

    def _renew(self) -> None:
        start = time.monotonic()
        self.files.write(f"lease/{self.number}", _State(self.term, released=False).dump())
        self.lost = self.lost or str(self.number + 1) in self.files.names("lease")
        self.renewed = start

    def _keep(self) -> None:
        while not self.ending.wait(self.term / RENEWALS):
            with suppress(StoreError):  # `check` raises it, in the driver's own thread
                self._renew()
        with suppress(StoreError):  # then the next driver waits out the term
            if self.files.vacated and self.number == 1:
                self.files.delete("lease/1")
            else:
                self.files.write(f"lease/{self.number}", _State(self.term, released=True).dump())
