"""The order in which several tasks use one budget. No task is tuned while the time could fill another's cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from compalign_ray.search.clock import Stopwatch
from compalign_ray.search.shares import Shares, with_budget
from compalign_ray.search.student.effort import reserved_seconds
from compalign_ray.search.turns import Filling, Tuning, Turn, gaps
from compalign_ray.space.expansion import Expansion
from compalign_ray.store.study import Study


@dataclass(kw_only=True)
class TaskTurns:
    tasks: Mapping[str, Expansion]
    """In the order of their turns."""
    parts: Mapping[str, Sequence[Study]]
    """Each task's folds, or else the task itself."""
    weights: Mapping[str, float]
    budget: float
    common_seconds: float
    """The time that no part gets."""
    turn_seconds: float
    """What a part's turn takes apart from its trials."""
    elapsed: Stopwatch
    run_task: Callable[[str, Shares, Turn], None]
    """Gives each of a task's parts a turn, and spends their shares."""

    def run(self, *, has_new_time: bool) -> None:
        """`has_new_time` is false if the last run ended under this budget. It then takes a change to start work."""
        names = list(self.tasks)
        before = self._spent(names)
        self._share(names, Filling(has_new_time), lambda *_: True)
        has_new_time |= self._spent(names) != before
        if has_new_time:
            self._fill()

        def has_use_for(name: str, seconds: float) -> bool:
            return self.tasks[name].space.confirm.student or (has_new_time and seconds > self.turn_seconds)

        self._share(names, Tuning(has_new_time), has_use_for)

    def _fill(self) -> None:
        """The tasks that lack something share what is left. Then each may have it all, as the last of them has had."""
        lacking = [name for name in self.tasks if self._least_needed(name)]
        for names in (lacking, *([name] for name in lacking[:-1])):
            self._share(names, Filling(has_new_time=True), self._could_fill)

    def _could_fill(self, name: str, seconds: float) -> bool:
        return 0 < self._least_needed(name) < seconds * len(self.parts[name])

    def _least_needed(self, name: str) -> float:
        """Return the seconds in which a task could fill its cheapest gap, or 0 if it has none."""
        lacking = filter(None, (gaps(study.plan()) for study in self.parts[name]))
        return sum(self.turn_seconds + min(seconds) for seconds in lacking)

    def _share(self, names: Sequence[str], turn: Turn, has_use_for: Callable[[str, float], bool]) -> None:
        """Offer these tasks what is left, in turn. `has_use_for` takes a task and the new time of its first part."""
        shares = self._shares(names, turn)
        for name in names:
            if not has_use_for(name, shares.new_seconds()):
                shares.skip(len(self.parts[name]))
                continue
            start, before = self.elapsed(), self._spent([name])
            self.run_task(name, shares, turn)
            if self._spent([name]) == before:  # a part with nothing to run does not count the time of its report
                seconds = self.elapsed() - start
                self.common_seconds += seconds
                shares.used += seconds

    def _shares(self, names: Sequence[str], turn: Turn) -> Shares:
        spent = sum(self._spent(list(self.tasks)))
        available = max(self.budget - self.common_seconds, 0.0)
        left = max(available - spent, 0.0)
        # A part whose trials are all replaced gets its time back, but no more than a smaller budget has.
        scale = available / spent if spent > available else 1.0
        students = max(reserved_seconds(with_budget(task, left).space) for task in self.tasks.values())
        used = self.common_seconds + scale * spent + (0.0 if turn.tunes else students)
        weights = [self.weights[name] for name in names for _ in self.parts[name]]
        return Shares(self.budget, used, weights, [scale * seconds for seconds in self._spent(names)])

    def _spent(self, names: Sequence[str]) -> list[float]:
        return [study.seconds_spent() for name in names for study in self.parts[name]]
