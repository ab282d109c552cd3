"""Read a study's corpus and vectors again, and check that they are what one of its trials was trained on."""

from pathlib import Path
from typing import Any

from compalign_ray.errors import InputError
from compalign_ray.models.finding import find_model
from compalign_ray.models.own.importing import allow_own_code, import_own
from compalign_ray.models.own.parts import needed_to_predict
from compalign_ray.models.own.records import edited, records_in, records_of
from compalign_ray.models.recipe import Recipe
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import changed_inputs
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import Reporter
from compalign_ray.space.cell_draft import CellDraft
from compalign_ray.space.expansion import Expansion
from compalign_ray.space.schema import Space
from compalign_ray.store.records import Trial
from compalign_ray.store.vectors import VectorStore
from compalign_ray.tasks.examples import UNLABELLED
from compalign_ray.tasks.needs import reads_unlabelled


def prepare_again(
    space: Space, trial: Trial, description: dict[str, Any], store: VectorStore, reporter: Reporter
) -> Variant:
    """Prepare what `trial` read, and compare it with the content hashes in the study's `description`.

    The trial's id plays no part, since it also changes with the revision of the model's code.
    """
    _check_code(trial, description, reporter)
    preprocess = trial.params["preprocess"]
    variant = prepare(trial_alone(space, trial), reporter, store, description or None).variants[preprocess]
    hashes = variant.search_hashes()
    if not reads_unlabelled(Recipe(trial.params)):
        hashes = {name: content for name, content in hashes.items() if not name.startswith(UNLABELLED)}
    changed = changed_inputs(description, {"inputs": {preprocess: hashes}})
    if changed:
        raise InputError(
            f"The study was trained on other content than is now in {', '.join(_named(n, space) for n in changed)}. "
            "Put the old content back, say where it is with --set, or run the study again."
        )
    return variant


def trial_alone(space: Space, trial: Trial) -> Expansion:
    """Return the space as if `trial` were its only one."""
    return Expansion(space, [CellDraft(trial.cell, {}, [trial.params])], {})


def is_edited(name: str, description: dict[str, Any]) -> bool:
    """Import own code from where the study found it, and say whether it differs from what the study trained.

    Raises ValueError if it cannot be imported.
    """
    stored = records_in(description)
    allow_own_code([name], *([Path(stored[name]["folder"])] if name in stored else []))
    import_own(name)
    return bool(edited(stored, records_of([name])))


def _check_code(trial: Trial, description: dict[str, Any], reporter: Reporter) -> None:
    """Import the code that the trained model needs, and say so if it has been edited since."""
    try:
        names = [name for name in needed_to_predict(trial.params) if is_edited(name, description)]
        find_model(trial.params["model"])
    except ValueError as error:
        raise InputError(
            f"The code of {trial.cell} is needed to export it, from this folder or installed. {error}"
        ) from None
    for name in names:
        reporter.note(
            f"The code of {name} has changed since it was trained, so the export may not repeat the study's scores. "
            "To train the new code, run the study again."
        )


def _named(name: str, space: Space) -> str:
    """Return the name of an input, with the place that it was read from."""
    task = space.task
    train = ", ".join(task.train_files) or task.path
    sources = {
        "train": train,
        "dev": task.dev or train,
        UNLABELLED: task.unlabelled,
    }
    for view, spec in space.embeddings.items():
        sources[f"view {view}"] = spec.path or spec.catalogue or spec.spacy or spec.encoder_name
        sources[f"encoder {view}"] = spec.encoder_name
    source = sources.get(name)
    return f"{name} ({source})" if source else name
