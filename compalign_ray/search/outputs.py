"""A finished trial's probabilities and labels."""

import numpy as np

from compalign_ray.models.own.parts import without_own_noise
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.variant import Variant
from compalign_ray.progress import SILENT
from compalign_ray.store.records import History, Trial
from compalign_ray.store.trial_files import DEV, TrialFiles
from compalign_ray.training.learner import model_weights


def outputs(trial: Trial, files: TrialFiles, history: History, variant: Variant) -> dict[str, np.ndarray]:
    """Return the per-example arrays of dev, whose names start with DEV, and those of test if it has been scored.

    If the trial has stored none of dev, as a search trial never does, they come from its checkpoint.
    """
    arrays = files.predictions(history.test) if history.test else {}
    if f"{DEV}label" in arrays:
        return arrays
    Encodings([variant]).complete(JobRunner().run_all, SILENT)
    learner = variant.learner(without_own_noise(trial.params), trial.seed)
    if history.best:
        learner.model.load_state_dict(model_weights(files.checkpoint(history.best)))
    return arrays | {DEV + name: array for name, array in learner.evaluate("dev").examples.items()}
