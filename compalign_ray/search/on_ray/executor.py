"""The executor that runs trials side by side on Ray Tune."""

from collections.abc import Sequence

from compalign_ray.cores import environment
from compalign_ray.models.finding import is_own, own_code
from compalign_ray.progress import Reporter
from compalign_ray.search.estimate import resident_bytes
from compalign_ray.search.executor import Search
from compalign_ray.search.on_ray.runtime import check_address, ray_session
from compalign_ray.space.expansion import Expansion

FOLDS_AT_ONCE = 10
"""On a cluster. The driver holds the data of each of them in memory."""


class OnRay:
    start_seconds = 10.0

    def __init__(self, address: str | None = None) -> None:
        """With an address it joins that cluster, and without one it starts a private Ray on this machine."""
        check_address(address)
        self.address = address
        self.searches_at_once = FOLDS_AT_ONCE if address else 1

    def run(self, searches: Sequence[Search], expansion: Expansion, reporter: Reporter) -> None:
        reporter.trials("joining the cluster" if self.address else "starting Ray", 0, None)
        modules = {path for model in filter(is_own, expansion.models) for path in own_code(model).to_ship()}
        # A local Ray's workers give way to every other program, which a run with a time limit cannot afford.
        priority = {"RAY_worker_niceness": "0"} if expansion.space.budget else {}
        shared_bytes = sum(resident_bytes(search.prepared) for search in searches)
        with environment(**priority), ray_session(self.address, shared_bytes, sorted(modules)) as scratch:
            # Ray reads its switches when it is imported, so this comes after they are set.
            from compalign_ray.search.on_ray.tuning import run_trials

            run_trials(searches, expansion.space.resources, scratch, reporter, local=not self.address)
