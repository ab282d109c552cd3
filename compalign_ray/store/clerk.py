"""The thread that makes the driver's requests while trials run, so that no worker waits for them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ROUND_SECONDS = 1.0
REST_RATIO = 50
"""The thread shares the interpreter with the driver, so it rests this many times as long as a round has computed."""
HASTE_SECONDS = 3.0
"""After Ctrl-C, a store that does not answer holds the user up no longer than this."""


class Clerk:
    """Makes each write at once, except inside `working`. Whatever it writes can be made again from the records."""

    def __init__(self) -> None:
        self.is_working = False
        self.writes: dict[str, Callable[[], None]] = {}
        self.lock = threading.Lock()
        self.error: Exception | None = None

    def submit(self, name: str, write: Callable[[], None]) -> None:
        """Have a write made. It replaces any of the same name that has yet to start."""
        if not self.is_working:
            write()
            return
        with self.lock:
            self.writes[name] = write

    def check(self) -> None:
        """Raise what the thread has met, without a request."""
        if self.error:
            raise self.error

    @contextmanager
    def working(self, check_lease: Callable[[], None]) -> Iterator[None]:
        """Check the lease and make the writes in rounds. The last round ends before the block does."""
        ending = threading.Event()
        thread = threading.Thread(target=self._work, args=(check_lease, ending), name="clerk", daemon=True)
        patience = None
        self.is_working = True
        thread.start()
        try:
            yield
        except KeyboardInterrupt:
            patience = HASTE_SECONDS
            raise
        finally:
            ending.set()
            thread.join(patience)
            self.is_working = False
        self.check()

    def _work(self, check_lease: Callable[[], None], ending: threading.Event) -> None:
        rest = ROUND_SECONDS
        is_last = False
        try:
            while not is_last:
                is_last = ending.wait(rest)
                start = time.thread_time()
                check_lease()
                with self.lock:
                    writes, self.writes = self.writes, {}
                for write in writes.values():
                    write()
                rest = max(ROUND_SECONDS, REST_RATIO * (time.thread_time() - start))
        except Exception as error:
            self.error = error
