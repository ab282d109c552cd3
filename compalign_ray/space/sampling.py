"""The distributions that `search` can draw from."""

import math
from dataclasses import dataclass
from typing import Any

from compalign_ray.errors import suggest
from compalign_ray.models.settings import Check

KINDS = ("uniform", "loguniform", "randint", "choice")


@dataclass(frozen=True)
class Distribution:
    kind: str
    values: tuple[Any, ...]
    """Both bounds, included, or the choices."""

    @classmethod
    def parse(cls, given: dict[str, Any], check: Check) -> "Distribution":
        kind, values = next(iter(given.items()), (None, None))
        if len(given) != 1 or kind not in KINDS:
            raise ValueError(f"Give a list or one distribution. {suggest(kind, KINDS)}")
        if not isinstance(values, list) or not values or (kind != "choice" and len(values) != 2):
            raise ValueError(f"Write {{{kind}: [{'a, b, …' if kind == 'choice' else 'low, high'}]}}.")
        values = tuple(map(check, values))
        if kind != "choice":
            if not all(type(value) in (int, float) for value in values) or values[0] > values[1]:
                raise ValueError("The bounds must be numbers, the lower one first.")
            if kind == "loguniform" and values[0] <= 0:
                raise ValueError("The bounds of loguniform must be above 0.")
        return cls(str(kind), values)

    def at(self, u: float) -> Any:
        """Return the value at the quantile `u`, which is in [0, 1)."""
        if self.kind == "choice":
            return self.values[int(u * len(self.values))]
        low, high = self.values
        whole = isinstance(low, int) or self.kind == "randint"
        top = high + 1 if whole else high
        value = low * (top / low) ** u if self.kind == "loguniform" else low + u * (top - low)
        # Six digits are the same on every platform, and can be typed into a later space.
        return type(low)(min(max(math.floor(value) if whole else float(f"{value:.6g}"), low), high))

    def holds(self, value: Any) -> bool:
        if self.kind == "choice":
            return value in self.values
        return type(value) in (int, float) and self.values[0] <= value <= self.values[1]

    def quantile(self, value: Any) -> float:
        """Return a quantile at which the distribution has `value`."""
        if self.kind == "choice":
            return (self.values.index(value) + 0.5) / len(self.values)
        low, high = self.values
        if isinstance(low, int) or self.kind == "randint":
            value = math.floor(value) + 0.5
            high += 1
        if low == high:
            return 0.5
        share = math.log(value / low, high / low) if self.kind == "loguniform" else (value - low) / (high - low)
        return min(max(share, 0.0), 1.0)

    def written(self) -> dict[str, list[Any]]:
        """Return it as a space spells it."""
        return {self.kind: list(self.values)}
