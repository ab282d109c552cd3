"""From a space to its cells, each with the parameters of its trials."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count, islice, product
from typing import Any

from compalign_ray.models.finding import find_model
from compalign_ray.models.own.importing import is_own
from compalign_ray.models.recipe import Recipe
from compalign_ray.section import SpaceFault
from compalign_ray.space.cell_draft import CellDraft, Params
from compalign_ray.space.checks import check_choices
from compalign_ray.space.left_out import LeftOut, Misfit
from compalign_ray.space.needs import check_ensemble, check_model, check_student, check_trial, fault_at, lacks_views
from compalign_ray.space.notes import notes_on
from compalign_ray.space.parameters import SpaceParameters, named_parts
from compalign_ray.space.ranges import default_ranges
from compalign_ray.space.samplers import SAMPLERS
from compalign_ray.space.sampling import Distribution
from compalign_ray.space.schema import Space
from compalign_ray.space.views import only_choice, views_read, with_own_views
from compalign_ray.store.records import ENSEMBLE, STUDENT, cell_name

MAX_TRIALS = 100_000
PREVIEW = 32


@dataclass(frozen=True)
class Expansion:
    space: Space
    cells: list[CellDraft]
    reference: Params
    """The grid values that each cell's reference has."""
    notes: list[str] = field(default_factory=list)
    misfits: dict[str, Misfit] = field(default_factory=dict)
    """What does not suit this one of several tasks, and is left out of it."""

    @property
    def name(self) -> str:
        return self.space.name

    @property
    def tasks(self) -> "dict[str, Expansion]":
        """The expansion of each task, by name. A space without `tasks` has only this one, under the empty name."""
        return {"": self}

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(params["model"] for cell in self.cells for params in cell.trials))

    @property
    def own_code(self) -> list[str]:
        """The names of the user's own models, fusions and noises."""
        return [*filter(is_own, self.models), *named_parts(self.space)]

    @property
    def encodes(self) -> bool:
        """Whether an encoder has to read the texts before some cell can train."""
        views = (self.space.embeddings[name] for cell in self.cells for name in Recipe(cell.trials[0]).frozen_views)
        return any(view.encoder or view.tokens for view in views)

    def reference_of(self, cell: CellDraft) -> str | None:
        """Name the first cell that has the reference's values and is otherwise like `cell`."""
        wanted = cell.values | self.reference
        for other in (cell, *self.cells):
            if all(wanted.get(name, value) == value for name, value in other.values.items()):
                return None if other is cell else other.name
        return None


def _combinations(lists: dict[str, list[Any]]) -> list[Params]:
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _picks(where: dict[str, list[Any]], params: Params) -> bool:
    return all(name in params and params[name] in values for name, values in where.items())


def _key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)


@dataclass(frozen=True)
class _Drawing:
    """A cell whose trials are being drawn."""

    cell: Params
    values: Params
    trials: dict[str, Params]
    preview: list[Params]

    def ordered(self, trial: Params) -> Params:
        """Put the grid's keys first, as they are in the tables."""
        return {name: trial[name] for name in self.values if name in trial} | trial


class _Expander:
    def __init__(self, space: Space) -> None:
        self.choices = check_choices(space)
        self.left_out = LeftOut(space)
        self.check_model = cache(partial(check_model, space))
        for name, check in {ENSEMBLE: check_ensemble, STUDENT: check_student}.items():
            if not self.left_out.suits(name, name, partial(check, space)):
                space = space.model_copy(update={"confirm": space.confirm.model_copy(update={name: False})})
        self.space = with_own_views(space, self.choices.models)
        self.parameters = SpaceParameters(space)
        self.sampler = SAMPLERS[space.sampler]
        self.takes_default_ranges = self.sampler.uses_default_ranges and not self.choices.sampled
        overridden = (value for _, changes in self.choices.overrides for value in changes.values())
        self.has_ranges = (
            self.takes_default_ranges
            or bool(self.choices.sampled)
            or any(isinstance(value, Distribution) for value in overridden)
        )
        self.samples = space.samples if self.has_ranges and space.budget is None else 1
        lists = (*self.choices.grid.values(), *self.choices.crossed.values())
        size = math.prod(map(len, lists)) * self.samples
        if size > MAX_TRIALS:
            raise SpaceFault(("grid",), f"The space has {size:,} trials and the limit is {MAX_TRIALS:,}. Split it.")
        self.crossed = _combinations(self.choices.crossed)

    def trial(self, cell: Params, crossed: Params, draw: int, chosen: Params) -> Params | None:
        """Return one trial's parameters, or None if its model can do nothing with its views or with the task."""
        model = {**self.choices.fixed, **cell, **crossed}["model"]
        suits = partial(self.left_out.suits, cell_name(cell | crossed), model)
        if not suits(partial(self.check_model, model)):
            return None
        given, ranges = self._given(cell, crossed, draw)
        given |= {name: value for name, value in chosen.items() if name in ranges and ranges[name].holds(value)}
        params = {"model": given["model"]}
        inputs = find_model(given["model"]).inputs
        if inputs.views:
            params["views"] = views_read(self.space, inputs, given.get("views"))
            if params["views"] is None:
                return None
        params |= self._checked(given)
        return params if suits(partial(check_trial, self.space, Recipe(params))) else None

    def _given(self, cell: Params, crossed: Params, draw: int) -> tuple[Params, dict[str, Distribution]]:
        """Return all that the space says of a trial, and the distributions of those values that were drawn."""
        given = {**self.choices.fixed, **cell, **crossed}
        listed = {name: value for name, value in self._applying(given).items() if name in crossed}
        model = given["model"]
        ranges = dict(self.choices.sampled)
        if self.takes_default_ranges:
            usual = default_ranges(find_model(model), self.parameters.of_model(model))
            ranges = {name: distribution for name, distribution in usual.items() if name not in given}
        names = list(ranges)
        given |= self._drawn(given, ranges, names, listed, draw)

        picked = {name: given[name] for name in ("model", "views", *self._applying(given)) if name in given}
        for where, changes in self.choices.overrides:
            if _picks(where, picked):
                distributions = {name: value for name, value in changes.items() if isinstance(value, Distribution)}
                names += [name for name in distributions if name not in names]
                ranges = {name: kept for name, kept in ranges.items() if name not in changes} | distributions
                given |= changes | self._drawn(given | changes, distributions, names, listed, draw)
        return given, ranges

    def _drawn(
        self, given: Params, ranges: dict[str, Distribution], names: list[str], listed: Params, draw: int
    ) -> Params:
        """Every cell gets the same quantiles, so that luck in drawing does not separate them."""
        quantiles = self.sampler.quantiles(self.space.seed, names, listed, draw)
        parameters = self.parameters.of_trial(given)
        drawn = {}
        for name, distribution in ranges.items():
            if name not in quantiles and name in parameters and distribution.holds(parameters[name].default):
                drawn[name] = parameters[name].default
            else:
                drawn[name] = distribution.at(quantiles.get(name, 0.5))
        return drawn

    def _applying(self, given: Params) -> Params:
        """Return the parameters that apply to a trial, at their given or default values."""
        parameters = self.parameters.of_trial(given)
        params = {name: given.get(name, parameter.default) for name, parameter in parameters.items()}
        if find_model(given["model"]).trees and params["trees"] == "given" and "preprocess" not in given:
            params["preprocess"] = "given"
        return {name: value for name, value in params.items() if parameters[name].applies(params)}

    def _checked(self, given: Params) -> Params:
        """Check each given value against this model's own rule, which may be narrower than another model's."""
        params = self._applying(given)
        parameters = self.parameters.of_trial(given)
        for name in params.keys() & given.keys():
            try:
                params[name] = parameters[name].check(params[name])
            except ValueError as error:
                fault = f"{params[name]!r} is not valid for {given['model']}. {error} Set it in `overrides`."
                raise fault_at(self.space, name, fault) from None
        return params

    def draws(self, cell: Params, numbers: Iterable[int]) -> Iterator[Params]:
        return filter(None, (self.trial(cell, crossed, draw, {}) for draw in numbers for crossed in self.crossed))

    def _values(self, cell: Params, drawn: list[Params]) -> Params:
        """Return those of the cell's values that its trials have. A model of whole texts may read fewer views."""
        values = {name: value for name, value in cell.items() if any(name in trial for trial in drawn)}
        inputs = [find_model(trial["model"]).inputs for trial in drawn]
        if "views" in values and all(model_inputs.whole_texts and model_inputs.views for model_inputs in inputs):
            values["views"] = drawn[0]["views"]
            if all(only_choice(self.space, model_inputs) for model_inputs in inputs):
                del values["views"]
        return values

    def cells(self) -> list[CellDraft]:
        found: dict[str, _Drawing] = {}
        for cell in _combinations(self.choices.grid):
            if drawn := list(self.draws(cell, range(self.samples))):
                later = range(self.samples, self.samples + PREVIEW) if self.space.grows and self.has_ranges else ()
                preview = list(islice(self.draws(cell, later), PREVIEW))
                values = self._values(cell, drawn + preview)
                found.setdefault(_key(values), _Drawing(cell, values, {_key(trial): trial for trial in drawn}, preview))
        drawings = list(found.values())
        running = {trial["model"] for drawing in drawings for trial in drawing.trials.values()}
        unsuited = {misfit.model: misfit.fault for misfit in self.left_out.misfits.values()}
        if idle := [model for model in self.choices.models if model not in running and model not in unsuited]:
            raise lacks_views(self.space, idle[0])
        if not running:
            raise unsuited[self.choices.models[0]]
        for number, where in enumerate(self.choices.excluded):
            drawings = [drawing for drawing in drawings if not _picks(where, drawing.values)]
            if not drawings:
                raise SpaceFault(("exclude", number), "It leaves no cell. Give it more keys, or remove it.")
        if self.has_ranges:
            budget = max(len(drawing.trials) for drawing in drawings)
            for drawing in drawings:
                self._draw_more(drawing, self.samples, budget)
        return [self._draft(drawing) for drawing in drawings]

    def _draft(self, drawing: _Drawing) -> CellDraft:
        trials = [drawing.ordered(trial) for trial in drawing.trials.values()]
        used = {name for trial in (*trials, *drawing.preview) for name in trial}
        ranges: dict[str, Distribution] = {}
        for crossed in self.crossed if self.has_ranges else ():
            ranges = self._given(drawing.cell, crossed, 0)[1] | ranges
        ranges = {name: distribution for name, distribution in ranges.items() if name in used}
        draw = partial(self._at_place, drawing)
        return CellDraft(
            cell_name(drawing.values), drawing.values, trials, ranges, draw, drawing.preview, len(self.crossed)
        )

    def _at_place(self, drawing: _Drawing, place: int, chosen: Params) -> Params | None:
        draw, turn = divmod(place, len(self.crossed))
        listed = {name: chosen[name] for name, values in self.choices.crossed.items() if chosen.get(name, ()) in values}
        trial = self.trial(drawing.cell, self.crossed[turn] | listed, draw, chosen)
        return trial and drawing.ordered(trial)

    def _draw_more(self, drawing: _Drawing, first: int, budget: int) -> None:
        # A distribution of few values runs out, so the drawing has an end.
        for trial in islice(self.draws(drawing.cell, count(first)), 20 * budget):
            if len(drawing.trials) == budget:
                return
            drawing.trials.setdefault(_key(trial), trial)


def expand(space: Space) -> Expansion:
    """Raises SpaceFault."""
    expander = _Expander(space)
    cells = expander.cells()
    used = {name for cell in cells for trial in cell.trials for name in trial}
    choices, left_out = expander.choices, expander.left_out
    grid = left_out.suiting(choices.grid, [cell.values for cell in cells])
    reference = {name: value for name, value in choices.reference.items() if value in grid[name]}
    notes = left_out.notes({trial["model"] for cell in cells for trial in cell.trials})
    notes += notes_on(space, choices, cells, used)
    return Expansion(expander.space, cells, reference or _default_reference(grid, used), notes, dict(left_out.misfits))


def _default_reference(grid: dict[str, list[Any]], used: set[str]) -> Params:
    """Take the first model or, with one model, the first value of the first key that has several."""
    for name in ("model", *grid):
        if name in used and len(grid.get(name, ())) > 1:
            return {name: grid[name][0]}
    return {}
