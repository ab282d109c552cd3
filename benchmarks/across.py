"""How often the two claims over several tasks are wrong, in simulated studies.

Drawing documents is what takes time. So each kind of task is drawn into a pool once, and a study takes its tasks from
there. A task's true difference is then added to the one that was drawn.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.measuring import show
from benchmarks.verdict import SIDE, World, percent
from compalign_ray.report.across.claims import Claim, on_tasks_like_these, on_these_tasks, tied_over_tasks
from compalign_ray.report.statistics import ALPHA, Difference

POOL = 600
STUDIES = 3000
SEED = 2
Pool = list[Difference]
Effects = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
"""This draws the true difference on each task of each study. Their mean over all tasks is 0."""

WORLDS = {
    "100 documents": World(100, 3, 0.05),
    "2,000 documents": World(2000, 3, 0.05),
    "Only the seeds differ": World(500, 3, 0.0, luck=0),
    "One cell is erratic": World(300, 3, 0.06, erratic=SIDE),
    "5 folds": World(500, 3, 0.05, folds=5, tuning_noise=0.1),
}
EFFECTS: dict[str, Effects] = {
    "None": lambda rng, shape: np.zeros(shape),
    "Normal, 1 point": lambda rng, shape: rng.normal(0, 0.01, shape),
    "Normal": lambda rng, shape: rng.normal(0, 0.03, shape),
    "Heavy tails": lambda rng, shape: 0.03 / math.sqrt(3) * rng.standard_t(3, shape),
    "Both cells skewed": lambda rng, shape: np.subtract(*rng.exponential(0.03 / math.sqrt(2), (2, *shape))),
    "One cell skewed": lambda rng, shape: 0.06 - rng.gamma(4, 0.015, shape),
    "One cell very skewed": lambda rng, shape: 0.03 - rng.exponential(0.03, shape),
}
"""Unless a name says otherwise, the s.d. is 3 points. The last two have a skewness of 1 and of 2."""


def pool_of(world: World, size: int = POOL) -> Pool:
    """Return differences between equally good cells."""
    rng = np.random.default_rng([SEED, world.documents])
    drawn = (world.study(rng, [0] * 2 * SIDE) for _ in range(size))
    return [Difference.between(*pair) for cells in drawn for pair in itertools.product(cells[:SIDE], cells[SIDE:])]


def found(
    claim: Claim, pools: Sequence[Pool], effects: Effects = EFFECTS["None"], gain: float = 0, studies: int = STUDIES
) -> float:
    """Return how often a claim is resolved in studies that take a task from each of `pools`."""
    rng = np.random.default_rng([SEED, len(pools)])
    true = (gain + effects(rng, (studies, len(pools)))).tolist()
    picks = rng.integers([len(pool) for pool in pools], size=(studies, len(pools))).tolist()
    resolved = 0
    for places, deltas in zip(picks, true, strict=True):
        tasks = [pool[place] for pool, place in zip(pools, places, strict=True)]
        shifted = [replace(task, delta=task.delta + delta) for task, delta in zip(tasks, deltas, strict=True)]
        resolved += claim(shifted).p < ALPHA
    return resolved / studies


def _mixed(pools: dict[str, Pool], tasks: int) -> list[Pool]:
    return [pools["2,000 documents" if task % 2 else "100 documents"] for task in range(tasks)]


def these_tasks(pools: dict[str, Pool]) -> None:
    counts = (2, 3, 6, 10)
    kinds = {name: [[pool] * count for count in counts] for name, pool in pools.items()}
    kinds["Both sizes"] = [_mixed(pools, count) for count in counts]
    kinds["Erratic on one task"] = [
        [pools["One cell is erratic"], *[pools["2,000 documents"]] * (n - 1)] for n in counts
    ]
    rows = [[name, *(percent(found(on_these_tasks, tasks)) for tasks in studies)] for name, studies in kinds.items()]
    show("False findings in % on these tasks", ["Tasks", *map(str, counts)], rows)


def tasks_like_these(pools: dict[str, Pool]) -> None:
    columns = {f"{count} tasks": _mixed(pools, count) for count in (6, 15)}
    columns["6 large"] = [pools["2,000 documents"]] * 6
    columns["6, erratic cell"] = [pools["One cell is erratic"]] * 6
    rows = [
        [name, *(percent(found(on_tasks_like_these, tasks, effects)) for tasks in columns.values())]
        for name, effects in EFFECTS.items()
    ]
    show("False findings in % on tasks like these", ["How the difference varies by task", *columns], rows)


def power(pools: dict[str, Pool]) -> None:
    """The difference has a mean of 2 points, and an s.d. of 1 or 3 points over tasks of 2,000 documents."""
    rows = []
    for count in (2, 6, 15):
        tasks = [pools["2,000 documents"]] * count
        these = found(on_these_tasks, tasks, gain=0.02, studies=1000)
        varied = (EFFECTS[name] for name in ("Normal, 1 point", "Normal") if count >= 6)
        like = [percent(found(on_tasks_like_these, tasks, effects, 0.02, 1000), 0) for effects in varied]
        rows.append([count, percent(these, 0), *(like or ["", ""])])
    show("Power in %", ["Tasks", "On these tasks", "Like these, s.d. 1 point", "Like these, s.d. 3 points"], rows)


def coverage(claim: Claim, world: World, edges: np.ndarray, task_noise: float, studies: int) -> np.ndarray:
    """Return how often each cell is tied for best over six tasks, each of which moves each edge by `task_noise`."""
    rng = np.random.default_rng([SEED, len(edges)])
    pool = [world.study(rng, edges + rng.normal(0, task_noise, len(edges))) for _ in range(2 * studies)]
    drawn = ([pool[place] for place in rng.choice(len(pool), 6, replace=False)] for _ in range(studies))
    return np.mean([tied_over_tasks(tasks, claim) for tasks in drawn], axis=0)


def ties() -> None:
    rows = []
    claims = {"These tasks": (on_these_tasks, 0.0), "Tasks like these": (on_tasks_like_these, 0.1)}
    for (name, (claim, task_noise)), cells in itertools.product(claims.items(), (2, 5, 15)):
        worlds = World(300, 3, 0.05), World(300, 3, 0.06, erratic=cells // 2)
        shares = [coverage(claim, world, np.zeros(cells), task_noise, 900 // cells).mean() for world in worlds]
        spread = coverage(claim, worlds[0], np.linspace(0, -0.45, cells), task_noise, 150 // cells).sum()
        rows.append([name, cells, *(f"{share:.1%}" for share in shares), f"{spread:.1f}"])
    header = ["Claim", "Cells", "All equally good", "Half are erratic", "Cells tied, of those spread over 10 points"]
    show("How often the true best is tied for best over six tasks", header, rows)


def main() -> None:
    pools = {name: pool_of(world) for name, world in WORLDS.items()}
    these_tasks(pools)
    tasks_like_these(pools)
    power(pools)
    ties()
