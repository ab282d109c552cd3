"""What a study's trials took: their time, their GPU-hours, and the cost of those."""

from collections import defaultdict
from typing import Any

from compalign_ray.report.status import duration
from compalign_ray.store.snapshot import Snapshot


def amount_text(amount: float) -> str:
    """Write hours or money with two decimals. A small amount is not rounded to nothing."""
    return "under 0.01" if 0 < amount < 0.005 else f"{amount:,.2f}"


def compute_rows(snapshot: Snapshot, space: dict[str, Any]) -> dict[str, str]:
    """Return the report's table of compute. `space` is the study's, as it is stored."""
    spent: dict[str, float] = defaultdict(float)
    saved = gpu_hours = 0.0
    for trial in snapshot.trials():
        history = snapshot.history(trial)
        seconds = sum(record.seconds for record in history.epochs)
        spent[f"Spent on {trial.stage} trials"] += seconds
        gpu_hours += sum(record.gpu_seconds for record in history.epochs) / 3600
        if history.pruned:
            saved += seconds * (snapshot.plan.max_epochs / len(history.epochs) - 1)
    spent["Saved by pruning, about"] = saved
    rows = {name: duration(seconds) for name, seconds in spent.items() if seconds}
    price = space.get("resources", {}).get("gpu_hour_price")
    if gpu_hours or price is not None:
        rows["GPU-hours"] = amount_text(gpu_hours)
    if price is not None:
        rows[f"Their cost, at {price:g} a GPU-hour"] = amount_text(gpu_hours * price)
    return rows
