"""Choose the executor that a run asks for."""

from compalign_ray.errors import InputError
from compalign_ray.search.executor import Executor
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.on_ray.executor import OnRay


def choose_executor(address: str | None, *, in_process: bool) -> Executor:
    if not in_process:
        return OnRay(address)
    if address:
        raise InputError("--in-process uses no Ray, so it cannot join --address. Leave one of them out.")
    return InProcess()
