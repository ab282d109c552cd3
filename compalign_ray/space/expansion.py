"""From a space to its cells, each with the parameters of its trials."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import count, islice, product
from typing import Any

from compalign_ray.models.catalogue import find_model
from compalign_ray.space.checks import check_choices
from compalign_ray.space.parameters import declared
from compalign_ray.space.schema import Space, SpaceFault
from compalign_ray.store.records import cell_name
from compalign_ray.training.setup import view_names

MAX_TRIALS = 100_000
Params = dict[str, Any]


@dataclass(frozen=True)
class CellDraft:
    name: str
    values: Params
    trials: list[Params]


@dataclass(frozen=True)
class Expansion:
    space: Space
    cells: list[CellDraft]
    reference: Params
    """The grid values that each cell's reference has."""
    notes: list[str] = field(default_factory=list)

    def reference_of(self, cell: CellDraft) -> str | None:
        """The cell with the reference's values and otherwise the same. Where that leaves a choice, the first."""
        wanted = cell.values | self.reference
        for other in (cell, *self.cells):
            if all(wanted.get(name, value) == value for name, value in other.values.items()):
                return None if other is cell else other.name
        return None

    def views_by_preprocess(self) -> dict[str, list[str]]:
        """What has to be prepared."""
        used = {(params["preprocess"], tuple(view_names(params))) for cell in self.cells for params in cell.trials}
        needed: dict[str, set[str]] = {}
        for preprocess, views in sorted(used):
            needed.setdefault(preprocess, set()).update(views)
        return {key: [name for name in self.space.embeddings if name in views] for key, views in needed.items()}


def _combinations(lists: dict[str, list[Any]]) -> list[Params]:
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)


class _Expander:
    def __init__(self, space: Space) -> None:
        self.space, self.choices = space, check_choices(space)
        self.declared = cache(lambda model: declared(model, paired=space.task.paired))
        lists = (*self.choices.grid.values(), *self.choices.crossed.values())
        size = math.prod(map(len, lists)) * (space.samples if self.choices.sampled else 1)
        if size > MAX_TRIALS:
            raise SpaceFault(("grid",), f"The space has {size:,} trials and the limit is {MAX_TRIALS:,}. Split it.")
        self.crossed = _combinations(self.choices.crossed)

    def trial(self, cell: Params, crossed: Params, draw: int) -> Params:
        given = {**self.choices.fixed, **cell, **crossed}
        parameters = self.declared(given["model"])
        # Every cell gets the same draws, so that luck in drawing does not separate them.
        key = {name: value for name, value in crossed.items() if name in parameters}
        given |= {name: d.draw(self.space.seed, name, key, draw) for name, d in self.choices.sampled.items()}
        picked = {name: value for name, value in given.items() if name in ("model", "views", *parameters)}
        for where, changes in self.choices.overrides:
            if all(name in picked and picked[name] in values for name, values in where.items()):
                given |= changes
        params = {name: given.get(name, parameter.default) for name, parameter in parameters.items()}
        if params.get("window") and (params["window_step"] or 0) > params["window"]:
            raise SpaceFault(
                ("fixed", "window_step"),
                f"A step of {params['window_step']} would skip words between windows of {params['window']}. "
                "Make it no larger than `window`.",
            )
        views = given.get("views", "+".join(self.space.embeddings))
        applying = {name: value for name, value in params.items() if parameters[name].applies(params)}
        return {
            "model": given["model"],
            **({"views": views} if find_model(given["model"]).uses_views else {}),
            **applying,
        }

    def draws(self, cell: Params, numbers: Iterator[int] | range) -> Iterator[Params]:
        return (self.trial(cell, crossed, draw) for draw in numbers for crossed in self.crossed)

    def cells(self) -> list[CellDraft]:
        samples = self.space.samples if self.choices.sampled else 1
        found: dict[str, tuple[Params, Params, dict[str, Params]]] = {}
        for cell in _combinations(self.choices.grid):
            drawn = list(self.draws(cell, range(samples)))
            values = {name: value for name, value in cell.items() if any(name in trial for trial in drawn)}
            found.setdefault(_key(values), (cell, values, {_key(trial): trial | values for trial in drawn}))
        budget = max(len(trials) for _, _, trials in found.values())
        for cell, values, trials in found.values() if self.choices.sampled else ():
            # A distribution of few values runs out, so the drawing has an end.
            for trial in islice(self.draws(cell, count(samples)), 20 * budget):
                if len(trials) == budget:
                    break
                trials.setdefault(_key(trial), trial | values)
        return [CellDraft(cell_name(values), values, list(trials.values())) for _, values, trials in found.values()]


def expand(space: Space) -> Expansion:
    """Raises SpaceFault."""
    expander = _Expander(space)
    cells, notes = expander.cells(), []
    sizes = sorted({len(cell.trials) for cell in cells})
    if len(sizes) > 1:
        notes.append(
            f"Budgets are unequal: cells have {sizes[0]} to {sizes[-1]} trials, which favours the larger ones. "
            "A distribution in `search` would even them out."
        )
    if space.samples > 1 and not expander.choices.sampled:
        notes.append("`samples` has no effect, because `search` holds no distribution.")
    used = {name for cell in cells for trial in cell.trials for name in trial}
    if idle := [name for name in (*space.grid, *space.search, *space.fixed) if name not in used]:
        notes.append(f"No trial of this space uses {', '.join(idle)}.")
    # By default the first model or, with one model, the first value of the first key that has several.
    grid = expander.choices.grid
    varied = [name for name in ("model", *grid) if name in used and len(grid.get(name, ())) > 1]
    return Expansion(space, cells, expander.choices.reference or {name: grid[name][0] for name in varied[:1]}, notes)
