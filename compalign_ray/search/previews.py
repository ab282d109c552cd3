"""What `plan` has to know of a study's tasks and folds together."""

from collections.abc import Mapping
from typing import Any

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.progress import Reporter
from compalign_ray.search.folds import folds_to_run, one_fold
from compalign_ray.search.shares import task_weights, training_bytes, with_budget
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.task_set import each_task


def first_parts(tasks: Mapping[str, Expansion], reporter: Reporter | None) -> dict[str, Expansion]:
    """Return the space of each task, or of its first fold, with its share of any budget.

    Without a reporter no data are read, so the tasks count as equally large.
    """
    parts = {name: one_fold(task, 1) if folds_to_run(task) else task for name, task in tasks.items()}
    budget = next(iter(tasks.values())).space.budget
    if budget is None:
        return parts
    sizes = dict.fromkeys(parts, 1)
    if reporter and len(parts) > 1:
        sizes = each_task(parts, lambda part: training_bytes(load_corpus(part.space.task, part.space.seed, reporter)))
    weights = task_weights(sizes)
    total = sum(weights[name] * (folds_to_run(task) or 1) for name, task in tasks.items())
    return {name: with_budget(part, max(budget * weights[name] / total, 1)) for name, part in parts.items()}


def totals(plans: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Add up the plans of several tasks, each of which is for one fold if the task has folds."""
    parts = [plan for plan in plans.values() for _ in range(plan["folds"] or 1)]
    first = parts[0]
    summed = {key: sum(part[key] for part in parts) for key in ("trials", "confirm_trials", "expected_epochs")}
    summed["budget"] = first["budget"] and round(sum(part["budget"] for part in parts), 3)
    if "estimate" not in first:
        return summed
    # A task's folds share its encodings. Without a budget, all parts also share their workers.
    repeated = sum(plan["stages"].get("encoding", 0) * ((plan["folds"] or 1) - 1) for plan in plans.values())
    repeated += 0 if first["budget"] else sum(part["stages"]["starting"] for part in parts[1:])
    summed["estimate"] = {
        "seconds": sum(part["estimate"]["seconds"] for part in parts) - repeated,
        "disk_bytes": sum(part["estimate"]["disk_bytes"] for part in parts),
    }
    for key in ("gpu_hours", "gpu_cost"):
        summed[key] = None if first[key] is None else sum(part[key] for part in parts)
    return summed | {"gpu_hour_price": first["gpu_hour_price"]}
