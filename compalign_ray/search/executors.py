"""Choose the executor that a run asks for."""

from compalign_ray.cores import usable_cores
from compalign_ray.errors import InputError
from compalign_ray.search.clock import Stopwatch, slowness
from compalign_ray.search.executor import Executor
from compalign_ray.search.forecast import ENCODER_START_SECONDS, is_worth_starting
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.on_ray.executor import OnRay
from compalign_ray.space.expansion import Expansion


def choose_executor(address: str | None, *, in_process: bool) -> Executor:
    if not in_process:
        return OnRay(address)
    if address:
        raise InputError("--in-process uses no Ray, so it cannot join --address. Leave one of them out.")
    return InProcess()


def executor_within(executor: Executor, expansion: Expansion, seconds: float, elapsed: Stopwatch) -> Executor:
    """Return the executor for a search of so many seconds, which may be too few to start a local Ray in."""
    if isinstance(executor, OnRay) and executor.local:
        start_seconds = executor.start_seconds + expansion.encodes * ENCODER_START_SECONDS
        if not is_worth_starting(start_seconds * slowness(elapsed), seconds, usable_cores()):
            return InProcess()
    return executor
