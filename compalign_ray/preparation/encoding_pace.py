"""How long the rest of the encoding stage will take."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable

RECENT_JOBS = 8


class EncodingPace:
    """Prices what is left by the wall time of the latest jobs, as their workers measured it.

    The time since the stage began is no guide. It includes starting the workers and loading the encoder, and when the
    first job ends, the other workers have nearly ended theirs.
    """

    def __init__(self, jobs: Iterable[tuple[Hashable, int, int]]) -> None:
        """Each job has its encoder, a number that grows as that encoder's time for a token, and its bytes of text."""
        self.left: Counter[Hashable] = Counter()
        """The bytes that each encoder has yet to finish."""
        self.work: dict[Hashable, int] = {}
        for encoder, work, size in jobs:
            self.left[encoder] += size
            self.work[encoder] = max(work, 1)
        self.recent: dict[Hashable, deque[tuple[int, float]]] = defaultdict(lambda: deque(maxlen=RECENT_JOBS))
        self.running = 0
        self.workers = 1
        """The most jobs that have run at once."""

    def start_job(self) -> None:
        self.running += 1

    def end_job(self, encoder: Hashable, size: int, seconds: float) -> None:
        """Take a job's result. By now, its worker has been given its next job, if it can take one ahead."""
        self.running -= 1
        self.workers = max(self.workers, self.running)
        self.left[encoder] -= size
        self.recent[encoder].append((size, seconds))

    def seconds_left(self, encoder: Hashable) -> float:
        """Return what one encoder still needs. One that has not begun is priced by the largest that has."""
        known = encoder if encoder in self.recent else max(self.recent, key=self.work.__getitem__)
        sizes, seconds = zip(*self.recent[known], strict=True)
        rate = sum(seconds) / sum(sizes) * self.work[encoder] / self.work[known]
        return rate * self.left[encoder] / self.workers

    def all_seconds_left(self) -> float:
        return sum(map(self.seconds_left, self.left))
