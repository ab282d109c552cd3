"""Choose the executor that a run asks for."""

from compalign_ray.errors import InputError
from compalign_ray.search.clock import Stopwatch, slowness
from compalign_ray.search.executor import Executor
from compalign_ray.search.forecast import is_worth_starting
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.on_ray.executor import OnRay


def choose_executor(address: str | None, *, in_process: bool) -> Executor:
    if not in_process:
        return OnRay(address)
    if address:
        raise InputError("--in-process uses no Ray, so it cannot join --address. Leave one of them out.")
    return InProcess()


def executor_within(executor: Executor, seconds: float, elapsed: Stopwatch) -> Executor:
    """Return the executor for a search of so many seconds, which may be too few to start a local Ray in."""
    is_local_ray = isinstance(executor, OnRay) and executor.local
    if is_local_ray and not is_worth_starting(executor.start_seconds * slowness(elapsed), seconds):
        return InProcess()
    return executor
