"""Where a pack's requests to the store are made."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

STORE_THREADS = 8
Result = TypeVar("Result")


def store_threads() -> Executor:
    return ThreadPoolExecutor(STORE_THREADS, thread_name_prefix="store")


class Immediate(Executor):
    """Makes each call at once on the caller's thread, so that everything happens in one fixed order."""

    def submit(self, call: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(call(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future
