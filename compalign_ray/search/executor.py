"""An executor runs the attempts at a ledger's trials."""

from typing import Protocol

from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.search.ledger import Ledger
from compalign_ray.space.expansion import Expansion


class Executor(Protocol):
    def run(self, ledger: Ledger, expansion: Expansion, prepared: Prepared, reporter: Reporter) -> None:
        """Complete the `Encodings`. Then run the ledger's trials until it is exhausted, and hand it each step."""
