"""One trial's folder, and the protocol that commits to it.

An attempt writes its checkpoint under a name of its own, then creates the epoch's record if there is
none. A record is never changed, so a second attempt at the same trial can only lose and start over.
The decision at a rung is written once too, before anything follows from it.
"""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy

from compalign_ray.errors import CompalignError, InputError
from compalign_ray.store.files import Files
from compalign_ray.store.records import FORMAT_VERSION, EpochRecord, History, TestRecord, Trial

DEV = "dev/"
"""Starts the names of the dev split's arrays among a confirm trial's predictions."""
OUT_OF_FOLD = "out-of-fold/"
"""Starts the names of train's arrays there, if the trial was cross-validated."""
Migration = Callable[[dict[str, Any], int], None]
"""A function of `migration`, which takes a record and the version of its format."""


class DamagedTrial(CompalignError):
    """A file of one trial is missing or is not what was written."""


def encode(record: dict[str, Any], indent: int | None = 1) -> bytes:
    stamped = {"format_version": FORMAT_VERSION, **record}
    return json.dumps(stamped, indent=indent, allow_nan=False, default=vars).encode()


def decode(data: bytes, place: str, migrate: Migration | None = None) -> dict[str, Any]:
    """Return a record, brought up to date by `migrate`. Raise ValueError if `data` is not one."""
    record = json.loads(data)
    if not isinstance(record, dict) or not isinstance(version := record.pop("format_version", None), int):
        raise ValueError("it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(f"{place} has format version {version}, from a newer release. Upgrade compalign-ray.")
    if migrate:
        try:
            migrate(record, version)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"it lacks a key or has a wrong value: {error}") from None
    return record


class TrialFiles:
    def __init__(self, files: Files, trial_id: str) -> None:
        self.files, self.folder = files, f"trials/{trial_id}"

    def _key(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def _damaged(self, name: str) -> DamagedTrial:
        return DamagedTrial(
            f"{self.files.place(self._key(name))} is damaged or missing. Put back a good copy, or delete "
            f"the folder {self.folder} to train this one trial again."
        )

    def _record(self, name: str, kind: Any) -> Any:
        try:
            return kind(**decode(self.files.read(self._key(name)) or b"", self.files.place(self._key(name))))
        except (ValueError, TypeError):
            raise self._damaged(name) from None

    def history(self) -> History:
        """Raises DamagedTrial."""
        names = set(self.files.names(self.folder))
        count = max(
            (int(match[1]) for name in names if (match := re.fullmatch(r"epoch-(\d+)\.json", name))),
            default=0,
        )
        if "pruned.json" in names:
            count = self._record("pruned.json", lambda epoch: epoch)
        failure = self.files.read(self._key("failure.txt")) if "failure.txt" in names else None
        return History(
            [self._record(f"epoch-{number}.json", EpochRecord) for number in range(1, count + 1)],
            "pruned.json" in names,
            self._record("test.json", TestRecord) if "test.json" in names else None,
            failure.decode(errors="replace") if failure else None,
        )

    def describe(self, trial: Trial) -> None:
        """Say what the folder holds, for when the space no longer does."""
        self.files.write(self._key("trial.json"), encode(vars(trial)))

    def commit_epoch(self, record: EpochRecord, checkpoint: bytes | None) -> bool:
        return self._commit(f"epoch-{record.epoch}.json", record, record.checkpoint, checkpoint)

    def commit_test(self, record: TestRecord, predictions: bytes) -> bool:
        return self._commit("test.json", record, record.predictions, predictions)

    def _commit(self, name: str, record: EpochRecord | TestRecord, payload: str | None, data: bytes | None) -> bool:
        if payload and data:
            self.files.write(self._key(payload), data)
        won = self.files.create(self._key(name), encode(vars(record)))
        if payload and not won:
            self.files.delete(self._key(payload))
        return won

    def checkpoint(self, record: EpochRecord) -> bytes:
        data = self.files.read(self._key(str(record.checkpoint)))
        if data is None or hashlib.sha256(data).hexdigest() != record.checkpoint_sha256:
            raise self._damaged(str(record.checkpoint))
        return data

    def predictions(self, record: TestRecord) -> dict[str, np.ndarray]:
        try:
            return safetensors.numpy.load(self.files.read(self._key(record.predictions)) or b"")
        except safetensors.SafetensorError:
            raise self._damaged(record.predictions) from None

    def decide(self, epoch: int, *, passes: bool) -> bool:
        """Record whether the trial passes the rung at `epoch`. Return False if the opposite is recorded."""
        name = f"rung-{epoch}.json"
        if self.files.create(self._key(name), encode({"passes": passes})):
            return True
        return self._record(name, lambda passes: passes) == passes

    def prune(self, epoch: int) -> None:
        self.files.write(self._key("pruned.json"), encode({"epoch": epoch}))

    def fail(self, message: str) -> None:
        self.files.write(self._key("failure.txt"), message.encode(errors="replace"))

    def forget_failure(self) -> None:
        self.files.delete(self._key("failure.txt"))

    def tidy(self, history: History) -> None:
        """Keep the latest and the best checkpoint, or none of a pruned trial. A later epoch's may be on its way."""
        kept = [] if history.pruned else [history.epochs[-1], history.best]
        wanted = {record.checkpoint for record in kept if record}
        for name in self.files.names(self.folder):
            match = re.fullmatch(r"checkpoint-(\d+)-\w+\.safetensors", name)
            if match and name not in wanted and (history.pruned or int(match[1]) <= len(history.epochs)):
                self.files.delete(self._key(name))
