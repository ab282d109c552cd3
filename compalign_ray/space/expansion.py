"""From a space to its cells, each with the parameters of its trials."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import count, islice, product
from typing import Any

from compalign_ray.models.catalogue import find_model
from compalign_ray.section import SpaceFault
from compalign_ray.space.checks import check_choices
from compalign_ray.space.needs import check_model, check_trial, unfed, views_read, with_own_views
from compalign_ray.space.parameters import declared
from compalign_ray.space.schema import Space
from compalign_ray.store.records import cell_name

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


def _combinations(lists: dict[str, list[Any]]) -> list[Params]:
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)


class _Expander:
    def __init__(self, space: Space) -> None:
        self.choices = check_choices(space)
        for model in self.choices.models:
            check_model(space, model)
        self.space = with_own_views(space, self.choices.models)
        self.declared = cache(lambda model: declared(model, space.task))
        lists = (*self.choices.grid.values(), *self.choices.crossed.values())
        size = math.prod(map(len, lists)) * (space.samples if self.choices.sampled else 1)
        if size > MAX_TRIALS:
            raise SpaceFault(("grid",), f"The space has {size:,} trials and the limit is {MAX_TRIALS:,}. Split it.")
        self.crossed = _combinations(self.choices.crossed)

    def trial(self, cell: Params, crossed: Params, draw: int) -> Params | None:
        """None if the model can do nothing with these views."""
        given = {**self.choices.fixed, **cell, **crossed}
        model = given["model"]
        # Every cell gets the same draws, so that luck in drawing does not separate them.
        key = {name: value for name, value in self._own(given).items() if name in crossed}
        given |= {name: d.draw(self.space.seed, name, key, draw) for name, d in self.choices.sampled.items()}
        picked = {name: given[name] for name in ("model", "views", *self._own(given)) if name in given}
        for where, changes in self.choices.overrides:
            if all(name in picked and picked[name] in values for name, values in where.items()):
                given |= changes
        params = {"model": model, **self._own(given)}
        if find_model(model).uses_views:
            if (views := views_read(self.space, model, given.get("views"))) is None:
                return None
            params = {"model": model, "views": views} | params
        check_trial(self.space, params)
        return params

    def _own(self, given: Params) -> Params:
        """The parameters that apply to a trial, at their given or default values."""
        parameters = self.declared(given["model"])
        params = {name: given.get(name, parameter.default) for name, parameter in parameters.items()}
        if params.get("trees") == "given" and "preprocess" not in given:
            params["preprocess"] = "given"
        return {name: value for name, value in params.items() if parameters[name].applies(params)}

    def draws(self, cell: Params, numbers: Iterable[int]) -> Iterator[Params]:
        return filter(None, (self.trial(cell, crossed, draw) for draw in numbers for crossed in self.crossed))

    def _values(self, cell: Params, drawn: list[Params]) -> Params:
        """Those of the cell's values that its trials have. A model of whole texts may read fewer views."""
        values = {name: value for name, value in cell.items() if any(name in trial for trial in drawn)}
        if "views" in values and all(kinds := [find_model(trial["model"]).text_view for trial in drawn]):
            values["views"] = drawn[0]["views"]
            if sum(view.text_kind in kinds for view in self.space.embeddings.values()) == len(set(kinds)):
                del values["views"]
        return values

    def cells(self) -> list[CellDraft]:
        samples = self.space.samples if self.choices.sampled else 1
        found: dict[str, tuple[Params, Params, dict[str, Params]]] = {}
        for cell in _combinations(self.choices.grid):
            if drawn := list(self.draws(cell, range(samples))):
                values = self._values(cell, drawn)
                found.setdefault(_key(values), (cell, values, {_key(trial): values | trial for trial in drawn}))
        running = {trial["model"] for _, _, trials in found.values() for trial in trials.values()}
        for model in (model for model in self.choices.models if model not in running):
            raise unfed(self.space, model)
        budget = max(len(trials) for _, _, trials in found.values())
        for cell, values, trials in found.values() if self.choices.sampled else ():
            # A distribution of few values runs out, so the drawing has an end.
            for trial in islice(self.draws(cell, count(samples)), 20 * budget):
                if len(trials) == budget:
                    break
                trials.setdefault(_key(trial), values | trial)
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
    reference = expander.choices.reference or {name: grid[name][0] for name in varied[:1]}
    return Expansion(expander.space, cells, reference, notes)
