"""An executor runs the attempts at a ledger's trials."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.search.ledger import Ledger
from compalign_ray.space.expansion import Expansion


@dataclass(frozen=True)
class Search:
    """The trials of one study, or of one of its tasks or folds, and the data that they read."""

    ledger: Ledger
    prepared: Prepared


class Executor(Protocol):
    start_seconds: float
    """About how long it takes until the first trial runs."""
    searches_at_once: int
    """How many tasks or folds it is worth handing to one call of `run`."""

    def card_precision(self, expansion: Expansion, reporter: Reporter) -> str | None:
        """Return the precision that suits the cards which trials can get, or None if there are none."""

    def encode(self, prepared: Prepared, expansion: Expansion, reporter: Reporter, seconds: float) -> None:
        """Complete as much of the `Encodings` as fits the time, ahead of several searches that will share them."""

    def kept_running(self, shared_bytes: int) -> AbstractContextManager[None]:
        """Within this, the calls of `run` share what the first one starts. None has more than so many bytes of data."""

    def run(self, searches: Sequence[Search], expansion: Expansion, reporter: Reporter) -> None:
        """Complete each search's `Encodings`, and `start` its ledger. Run trials until every ledger is exhausted.

        `expansion` has the cells of all the searches. Hand each report to its ledger, and show the progress about
        once a second.
        """
