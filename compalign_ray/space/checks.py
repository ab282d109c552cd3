"""Check every trial parameter that a space names, and put each value in its canonical form."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from compalign_ray.errors import suggest
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.models.finding import check_trainable
from compalign_ray.models.settings import Check
from compalign_ray.section import SpaceFault, Where
from compalign_ray.space.parameters import SpaceParameters, known, named_parts
from compalign_ray.space.sampling import KINDS, Distribution
from compalign_ray.space.schema import Space


@dataclass(frozen=True)
class Choices:
    grid: dict[str, list[Any]]
    crossed: dict[str, list[Any]]
    sampled: dict[str, Distribution]
    fixed: dict[str, Any]
    overrides: list[tuple[dict[str, list[Any]], dict[str, Any]]]
    reference: dict[str, Any]
    models: list[str]
    excluded: list[dict[str, list[Any]]]


def same(name: str, a: Any, b: Any) -> bool:
    """F+G and G+F name the same views."""
    return sorted(a.split("+")) == sorted(b.split("+")) if name == "views" else a == b


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check_model(name: Any) -> str:
    check_trainable(str(name))
    return str(name)


def _any_of(checks: list[Check]) -> Check:
    def check(value: Any) -> Any:
        for one in checks[:-1]:
            with suppress(ValueError):
                return one(value)
        return checks[-1](value)

    return check


class _Checker:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.checks: dict[str, Check] = {"model": _check_model, "views": self._check_views}
        sections = [name for name in ("grid", "search", "fixed") if "model" in getattr(space, name)]
        if not sections:
            raise SpaceFault(("grid",), f"Name a model, as in `model: [lstm-classify]`. {suggest('', CATALOGUE)}")
        if isinstance(getattr(space, sections[0])["model"], dict):
            raise SpaceFault((sections[0], "model"), "Models cannot be drawn. Give a list of them.")
        self.models = self.values((sections[0], "model"), getattr(space, sections[0])["model"])
        self.checks |= {name: parameter.check for name, parameter in known([*CATALOGUE, *self.models]).items()}
        # Two models may give one name different rules. Each trial then checks the value against its own model's.
        rules = defaultdict(list)
        of_models = map(SpaceParameters(space).of_model, self.models)
        for parameters in (*of_models, *(part.parameters() for part in named_parts(space).values())):
            for name, parameter in parameters.items():
                rules[name].append(parameter.check)
        self.checks |= {name: _any_of(checks) for name, checks in rules.items()}

    def _check_views(self, value: Any) -> str:
        if not isinstance(value, str | int):
            raise ValueError("Join the names of views with +, as in F+G.")
        names = [name.strip() for name in str(value).split("+")]
        for name in names:
            if name not in self.space.embeddings:
                raise ValueError(f"`embeddings` has no view {name!r}. {suggest(name, self.space.embeddings)}")
        if len(set(names)) < len(names):
            raise ValueError("Name each view once.")
        return "+".join(names)

    def _check(self, where: Where) -> Check:
        name = str(where[-1])
        if name in ("epochs", "max_epochs"):
            raise SpaceFault(where, "The number of epochs is not a trial parameter. Set asha.max_epochs.")
        if name not in self.checks:
            raise SpaceFault(where, f"There is no such parameter. {suggest(name, self.checks)}")
        return self.checks[name]

    def value(self, where: Where, value: Any, *position: int) -> Any:
        check = self._check(where)
        if isinstance(value, dict) and value.keys() & set(KINDS):
            raise SpaceFault((*where, *position), "A distribution stands directly under a key of `search` or `set`.")
        if isinstance(value, list) and not position:
            raise SpaceFault(where, "Give one value here. A list belongs in `grid` or `search`.")
        try:
            return check(value)
        except ValueError as error:
            raise SpaceFault((*where, *position), f"{value!r} is not valid. {error}") from None

    def values(self, where: Where, given: Any) -> list[Any]:
        values = [self.value(where, value, position) for position, value in enumerate(_listed(given))]
        if not values:
            raise SpaceFault(where, "The list is empty. Give at least one value.")
        name = str(where[-1])
        seen = set()
        for position, value in enumerate(values):
            key = frozenset(value.split("+")) if name == "views" else repr(value)
            if key in seen:
                raise SpaceFault(
                    (*where, position), f"{_listed(given)[position]!r} repeats an earlier value. Remove one."
                )
            seen.add(key)
        return values

    def distribution(self, where: Where, given: dict[str, Any]) -> Distribution:
        try:
            return Distribution.parse(given, self._check(where))
        except ValueError as error:
            raise SpaceFault(where, f"{given!r} is not valid. {error}") from None

    def setting(self, where: Where, given: Any) -> Any:
        """Check what an override sets, which is a value or a distribution."""
        if isinstance(given, dict) and given.keys() & set(KINDS):
            return self.distribution(where, given)
        return self.value(where, given)

    def among(self, where: Where, given: Any, options: dict[str, list[Any]]) -> list[Any]:
        """Return values that pick out cells, spelled as the grid spells them."""
        name = str(where[-1])
        values = self.values(where, given)
        if name not in options:
            raise SpaceFault(where, f"Cells are picked by the keys of `grid`. {suggest(name, options)}")
        return [option for option in options[name] if any(same(name, option, value) for value in values)]


def check_choices(space: Space) -> Choices:
    for name in space.embeddings:
        if not name.replace("-", "").replace("_", "").isalnum():
            raise SpaceFault(("embeddings", name), "Name a view with letters, digits, - and _ only.")
        if space.embeddings[name].unlabelled and not space.task.unlabelled:
            where = ("embeddings", name, "unlabelled")
            raise SpaceFault(where, "The task has no unlabelled text. Set task.unlabelled, or remove this key.")
    for first, second in (("grid", "search"), ("grid", "fixed"), ("search", "fixed")):
        if repeated := getattr(space, first).keys() & getattr(space, second).keys():
            raise SpaceFault((second, min(repeated)), f"It is also in `{first}`. Keep one of the two.")
    checker = _Checker(space)
    grid = {name: checker.values(("grid", name), given) for name, given in space.grid.items()}
    fixed = {name: checker.value(("fixed", name), given) for name, given in space.fixed.items()}
    crossed = {}
    sampled = {}
    for name, given in space.search.items():
        if isinstance(given, dict) and "kind" not in given:
            sampled[name] = checker.distribution(("search", name), given)
        else:
            crossed[name] = checker.values(("search", name), given)

    overrides = []
    pickable = {name: [value] for name, value in fixed.items()} | grid
    for number, override in enumerate(space.overrides):
        at = ("overrides", number)
        picks = dict(override.where)
        if override.tasks is not None and "task" not in pickable:
            if space.task_name is None:
                raise SpaceFault((*at, "where", "task"), "It picks among `tasks`, which this space lacks. Remove it.")
            if space.task_name not in override.tasks:
                continue
            del picks["task"]
        if barred := override.set.keys() & {*grid, "model"}:
            raise SpaceFault((*at, "set", min(barred)), "An override cannot change the model or a key of `grid`.")
        overrides.append(
            (
                {name: checker.among((*at, "where", name), given, pickable) for name, given in picks.items()},
                {name: checker.setting((*at, "set", name), given) for name, given in override.set.items()},
            )
        )

    reference = {}
    for name, given in space.confirm.reference.items():
        where = ("confirm", "reference", name)
        matches = checker.among(where, [checker.value(where, given)], grid)
        if not matches:
            raise SpaceFault(where, f"No cell has {given!r}. Add it to grid.{name}, or name a value from there.")
        reference[name] = matches[0]
    excluded = [
        {name: checker.among(("exclude", number, name), given, grid) for name, given in where.items()}
        for number, where in enumerate(space.exclude)
    ]
    return Choices(grid, crossed, sampled, fixed, overrides, reference, checker.models, excluded)
