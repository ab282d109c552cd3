"""An executor runs the attempts at a ledger's trials."""

from typing import Protocol

from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.search.ledger import Ledger
from compalign_ray.space.expansion import Expansion


class Executor(Protocol):
    start_seconds: float
    """About how long it takes until the first trial runs."""

    def run(self, ledger: Ledger, expansion: Expansion, prepared: Prepared, reporter: Reporter) -> None:
        """Complete the `Encodings`, and `start` the ledger. Run its trials until it is exhausted.

        Hand it each step, and let it `show` the progress about once a second.
        """
