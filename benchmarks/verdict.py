"""How often the report's tests are wrong: in simulated studies, and between real cells that differ only in seeds."""

import itertools
import math
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.data import DATA
from benchmarks.measuring import show
from compalign_ray.report.statistics import ALPHA, Difference, Runs
from compalign_ray.report.ties import tied_for_best
from compalign_ray.search.driver import run_study
from compalign_ray.search.in_process import InProcess
from compalign_ray.space.loading import load_space

STUDIES = 300
SIDE = 4
"""A study of differences has this many cells on each side, and compares each with each on the other."""
SIZES = (100, 1000, 10_000)
SEEDS = (3, 5, 10)
NOISES = {"Only the seeds differ": (0.0, 0.0), "None": (0.0, 0.5), "1 point": (0.05, 0.5), "6 points": (0.3, 0.5)}
"""Each has a World's seed_noise and luck. Near an accuracy of 0.84, a seed_noise of 0.1 is two points."""
REPEATS = 40
REAL_SEEDS = 3


@dataclass(frozen=True)
class World:
    """A document is right where a method's edge, its luck, and a seed's level and luck outweigh its difficulty."""

    documents: int
    seeds: int
    seed_noise: float
    """The s.d. of a seed's level."""
    luck: float = 0.5
    """The s.d. of a method's own luck with a document. At 0, two methods differ only in their seeds."""
    group_size: int = 1
    """The documents of one group share a method's luck."""
    erratic: int = 0
    """This many cells, counted from the last, have `erratic_factor` times the seed noise of the others."""
    erratic_factor: float = 5
    folds: int = 1
    tuning_noise: float = 0.0
    """The s.d. of a cell's level in each fold, as from the luck of that fold's search."""

    def study(self, rng: np.random.Generator, edges: Sequence[float], steady: int = 0) -> list[Runs]:
        """Return the runs of a cell for each edge. The first `steady` cells are deterministic."""
        groups = np.arange(self.documents) // self.group_size
        labels = np.ones(self.documents, bool)
        ease = rng.standard_normal(self.documents, np.float32)
        starts = tuple(self.documents * fold // self.folds for fold in range(1, self.folds))
        fold_sizes = np.diff([0, *starts, self.documents])
        cells = []
        for number, edge in enumerate(edges):
            seeds = 1 if number < steady else self.seeds
            spread = self.seed_noise * (self.erratic_factor if number >= len(edges) - self.erratic else 1)
            noise = 0.5 * rng.standard_normal((seeds, self.documents), np.float32)
            if number < steady:
                spread = 0
            noise += rng.normal(0, spread, (seeds, self.folds)).repeat(fold_sizes, 1)  # each fold trains anew
            # Noise lowers the accuracy, and this makes up for it, so that cells with equal edges are equally good.
            level = (1.2 + edge) * math.sqrt((1.25 + self.luck**2 + spread**2) / (1.25 + self.luck**2))
            skill = ease + level + self.luck * rng.standard_normal(groups[-1] + 1, np.float32)[groups]
            if starts:
                skill += rng.normal(0, self.tuning_noise, self.folds).repeat(fold_sizes)
            cells.append(Runs(labels, skill + noise > 0, "accuracy", number < steady, groups, starts))
        return cells

    @property
    def detectable_edge(self) -> float:
        """An edge of about two and a half standard errors, so that power is neither 0 nor 1."""
        by_documents = (3 * self.luck + 2.6 / self.seeds) / self.documents
        return 2.5 * math.sqrt(by_documents + 2 * self.seed_noise**2 / self.seeds)


def resolved(pairs: Iterable[tuple[Runs, Runs]]) -> float:
    """Return the share of the pairs whose difference is found."""
    return float(np.mean([Difference.between(*pair).p < ALPHA for pair in pairs]))


def findings(world: World, edge: float, studies: int, steady: int = 0, draw: int = 0) -> float:
    """Return how often a cell with an edge is told from one without. Another `draw` gives other studies."""
    setting = [world.documents, world.seeds, int(100 * world.seed_noise), int(10 * world.luck)]
    rng = np.random.default_rng([*setting, draw] if draw else setting)
    drawn = (world.study(rng, [0] * SIDE + [edge] * SIDE, steady) for _ in range(studies))
    return resolved(_across(drawn))


def _across(studies: Iterable[list[Runs]]) -> Iterable[tuple[Runs, Runs]]:
    return (pair for cells in studies for pair in itertools.product(cells[:SIDE], cells[SIDE:]))


def coverage(world: World, edges: Sequence[float], studies: int) -> np.ndarray:
    """Return how often each cell is tied for best."""
    rng = np.random.default_rng([world.documents, world.seeds, int(100 * world.seed_noise), len(edges)])
    return np.mean([tied_for_best(world.study(rng, edges)) for _ in range(studies)], axis=0)


def percent(share: float, digits: int = 1) -> str:
    return f"{100 * share:.{digits}f}"


def differences() -> None:
    rows = []
    for size, seeds in itertools.product(SIZES, SEEDS):
        worlds = [World(size, seeds, *noise) for noise in NOISES.values()]
        false = [percent(findings(world, 0, STUDIES)) for world in worlds]
        power = float(np.mean([findings(world, world.detectable_edge, STUDIES // 10) for world in worlds]))
        rows.append([f"{size:,}", seeds, *false, percent(power, 0)])
    show("False findings in %, by seed noise", ["Test size", "Seeds", *NOISES, "Power"], rows)


def unequal_cells() -> None:
    factors = (3, 5, 10)
    rows = []
    for size, seeds in ((120, 3), (300, 3), (1000, 3), (300, 5), (300, 10)):
        studies = 12 * STUDIES // seeds
        worlds = [World(size, seeds, 0.06, erratic=SIDE, erratic_factor=factor) for factor in factors]
        against_steady = findings(World(size, seeds, 0.3), 0, studies, steady=SIDE, draw=1)
        against_erratic = [findings(world, 0, studies, draw=1) for world in worlds]
        rows.append([f"{size:,}", seeds, *map(percent, [against_steady, *against_erratic])])
    header = ["Test size", "Seeds", "One is deterministic", *(f"One varies {n} times as much" for n in factors)]
    show("False findings in % between unlike cells", header, rows)


def groups_and_folds() -> None:
    worlds = {
        "20 groups of 20 documents": World(400, 3, 0.05, group_size=20),
        "100 groups of 4": World(400, 3, 0.05, group_size=4),
        "5 folds, no luck in tuning": World(1000, 3, 0.05, folds=5),
        "5 folds, 2 points of it": World(1000, 3, 0.05, folds=5, tuning_noise=0.1),
        "5 folds, 6 points of it": World(1000, 3, 0.05, folds=5, tuning_noise=0.3),
    }
    rows = []
    for name, world in worlds.items():
        rng = np.random.default_rng(0)
        drawn = [world.study(rng, [0] * 2 * SIDE) for _ in range(STUDIES)]
        plain = [[replace(runs, groups=None, fold_starts=()) for runs in cells] for cells in drawn]
        rows.append([name, *(percent(resolved(_across(studies))) for studies in (drawn, plain))])
    show("False findings in %, with three seeds", ["", "As reported", "If documents were independent"], rows)


def ties() -> None:
    """With all cells equally good, each is a true best. That is the hardest case for the set."""
    rows = []
    for cells in (2, 5, 10, 30):
        worlds = [
            World(size, seeds, *noise) for size, seeds in ((100, 3), (1000, 3), (300, 10)) for noise in NOISES.values()
        ]
        shares = [coverage(world, [0] * cells, 1200 // cells).mean() for world in worlds]
        erratic = coverage(World(300, 3, 0.06, erratic=cells // 2), [0] * cells, 3000 // cells).mean()
        spread = coverage(World(1000, 3, 0.05), np.linspace(0, -0.45, cells), 600 // cells).sum()
        rows.append([cells, f"{min(shares):.1%}", f"{erratic:.1%}", f"{spread:.1f}"])
    header = ["Cells", "Lowest of 12 settings", "Half are erratic", "Cells tied, of those spread over 10 points"]
    show("How often the true best is tied for best", header, rows)


def real_seeds() -> None:
    """Train one cell on many seeds, and deal them into cells that differ in nothing else."""
    changes = [
        *(f"task.{split}={DATA / 'tweeteval-emotion' / split}.csv" for split in ("train", "dev", "test")),
        f"embeddings={{G: {{path: {DATA / 'vectors/glove.zip'}}}}}",
        "grid={model: [sum-of-words]}",
        "search={}",
        "samples=1",
        "overrides=[]",
        "fixed={lr: 0.01, batch_size: 128}",
        "asha={max_epochs: 3}",
        f"confirm={{seeds: {2 * REPEATS * REAL_SEEDS}}}",
    ]
    with tempfile.TemporaryDirectory() as out:
        (tested,) = run_study(load_space("emotion", changes), out, InProcess()).findings.tested.values()
    rows = []
    for metric in ("macro-f1", "accuracy"):
        runs = replace(tested.runs, metric=metric)
        cells = [replace(runs, predictions=seeds) for seeds in np.split(runs.predictions, 2 * REPEATS)]
        found = resolved(zip(cells[::2], cells[1::2], strict=True)) * REPEATS
        score = f"{runs.mean:.3f} ± {math.sqrt(runs.seed_variance):.3f}"
        rows.append([metric, score, f"{found:.0f}", percent(resolved(itertools.combinations(cells, 2)))])
    header = ["Metric", "Over the seeds", f"Of {REPEATS} separate pairs", "% of all pairs"]
    show("Resolved differences on Emotion, where only the seeds differ", header, rows)


def main() -> None:
    differences()
    unequal_cells()
    groups_and_folds()
    ties()
    real_seeds()
