"""The executor that runs trials side by side on Ray Tune."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.search.estimate import resident_bytes
from compalign_ray.search.executor import Search
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.on_ray.runtime import check_address, is_connected, ray_connection, ray_session
from compalign_ray.space.expansion import Expansion

if TYPE_CHECKING:
    from compalign_ray.search.on_ray.shared import Put
    from compalign_ray.search.on_ray.tuning import Cluster

JOB_SIGN = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Is in the environment of a command that `ray job submit` started."""


class _KeptRay:
    """A private Ray that starts when it is first needed, and lasts until `stack` is closed."""

    def __init__(self, stack: ExitStack, shared_bytes: int) -> None:
        self.stack = stack
        self.shared_bytes = shared_bytes
        self.put: Put | None = None
        """Tune never lets go of what it was given, so that equal matrices of later searches must not be put again."""

    def start(self) -> None:
        if self.put is None:
            with warnings.catch_warnings(action="ignore"):
                self.stack.enter_context(ray_connection(None, self.shared_bytes))
                from compalign_ray.search.on_ray.shared import put_once

            self.put = put_once()


class OnRay:
    start_seconds = 10.0
    searches_at_once = 10

    def __init__(self, address: str | None = None) -> None:
        """Use the process's own connection, or else join the cluster at `address`, or else start a private Ray."""
        check_address(address)
        self.address = address
        self.borrowed = is_connected()
        self.local = not address and not self.borrowed
        self.kept: _KeptRay | None = None

    def card_precision(self, expansion: Expansion, reporter: Reporter) -> str | None:
        """A cluster gets TF32, which is float32 on its head and on any older card. They would emulate bfloat16."""
        if self.local:
            return InProcess().card_precision(expansion, reporter)
        with ray_session(self.address, 0):
            from compalign_ray.search.on_ray import nodes

            live = nodes.live_nodes()
            cards = {} if expansion.space.resources.gpu_memory else nodes.ask_for_cards(live, reporter, local=False)
            return "tf32" if nodes.may_have_cards(live, cards, nodes.autoscaler_config()) else None

    def encode(self, prepared: Prepared, expansion: Expansion, reporter: Reporter, seconds: float) -> None:
        if self.local:  # this process has the same cores and card as a private Ray, and needs no time to start
            InProcess().encode(prepared, expansion, reporter, seconds)
        elif prepared.encoded_bytes():
            with self._connected([prepared], expansion, reporter) as (cluster, _):
                cluster.encode(prepared, seconds)

    @contextmanager
    def kept_running(self, shared_bytes: int) -> Iterator[None]:
        """A cluster keeps running in any case, and leaving it between the calls frees its memory."""
        with ExitStack() as stack:
            self.kept = _KeptRay(stack, shared_bytes) if self.local else None
            stack.callback(setattr, self, "kept", None)
            yield

    def run(self, searches: Sequence[Search], expansion: Expansion, reporter: Reporter) -> None:
        if self.local and JOB_SIGN in os.environ:
            reporter.note("This Ray job uses one machine alone. To use the cluster, add --address auto.")
        with self._connected([search.prepared for search in searches], expansion, reporter) as (cluster, scratch):
            cluster.run(searches, scratch, self.kept.put if self.kept else None)

    @contextmanager
    def _connected(
        self, data: Sequence[Prepared], expansion: Expansion, reporter: Reporter
    ) -> Iterator[tuple["Cluster", Path]]:
        """Yield the cluster, and a scratch folder."""
        if not (self.kept and self.kept.put):
            reporter.trials("starting Ray" if self.local else "joining the cluster", 0, None)
        if self.kept:
            self.kept.start()
        held = resident_bytes(sum(it.shared_bytes() for it in data), sum(it.encoded_bytes() for it in data))
        with ray_session(self.address, held) as scratch:
            # Ray reads its switches when it is imported, so this comes after they are set.
            from compalign_ray.search.on_ray.tuning import Cluster

            borrowed = self.borrowed or self.kept is not None
            yield Cluster(expansion, data, reporter, local=self.local, borrowed=borrowed), scratch
