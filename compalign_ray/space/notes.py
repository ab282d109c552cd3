"""What a user should hear of a space that is valid, but may not do what was meant."""

from compalign_ray.models.finding import find_model
from compalign_ray.models.own.importing import is_own
from compalign_ray.models.recipe import COMMON, Recipe
from compalign_ray.space.cell_draft import CellDraft
from compalign_ray.space.checks import Choices
from compalign_ray.space.schema import Space

MAX_FINE_TUNING_LR = 5e-4


def notes_on(space: Space, choices: Choices, cells: list[CellDraft], used: set[str]) -> list[str]:
    """`used` has the name of each parameter that any trial has."""
    notes = []
    # A deterministic model tunes itself within one trial.
    tuned = [cell for cell in cells if not Recipe(cell.trials[0]).entry.deterministic]
    sizes = sorted({len(cell.trials) for cell in tuned})
    if len(sizes) > 1 and space.budget is None:
        notes.append(
            f"Budgets are unequal: cells have {sizes[0]} to {sizes[-1]} trials, which favours the larger ones. "
            "A distribution in `search` for a parameter that every cell has, such as lr, would even them out."
        )
    searches = choices.sampled or any(cell.ranges for cell in cells)
    if space.samples > 1 and space.budget is None and tuned and not searches:
        notes.append(
            "`samples` has no effect, because `search` holds no distribution. "
            "With `sampler: sobol`, each model's default ranges are searched."
        )
    if idle := [name for name in (*space.grid, *space.search, *space.fixed) if name not in used]:
        notes.append(f"No trial of this space uses {', '.join(idle)}.")
    tuning = [trial for cell in cells for trial in (*cell.trials, *cell.preview) if Recipe(trial).tuned_encoders]
    rate, model = max(((trial["lr"] or 0, trial["model"]) for trial in tuning), default=(0, ""))
    if rate > MAX_FINE_TUNING_LR:
        notes.append(
            f"{model} has an lr of up to {rate:g}, which can undo an encoder's pretraining. To give it the rate that "
            f"suits its encoder, add `overrides: [{{where: {{model: {model}}}, set: {{lr: none}}}}]`."
        )
    for model in filter(is_own, choices.models):
        if shared := sorted(find_model(model).parameters().keys() & COMMON):
            notes.append(
                f"{model} declares {', '.join(shared)}, which the trainer reads too. "
                "If it means something else there, rename it."
            )
    return notes
