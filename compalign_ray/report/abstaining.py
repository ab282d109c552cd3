"""The report's table of accuracy against coverage, from which a user chooses `predict --abstain`."""

from compalign_ray.report.calibration import Answers
from compalign_ray.report.ranking import seed_runs
from compalign_ray.report.runs import Tested, stored_predictions
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.store.trial_files import DEV
from compalign_ray.tasks.mixing import Mixing


def abstaining(study: Study, snapshot: Snapshot, best: Tested | None) -> list[dict[str, str]]:
    """Return the table of the seed that `export` takes, scaled as its export is. Only single labels have one."""
    if best is None or best.confidences is None:
        return []
    trial = seed_runs(snapshot, best.cell)[best.chosen][0]
    arrays = stored_predictions(study.folds[0], snapshot, trial)
    if f"{DEV}label" not in arrays:  # release 0.1.0 stored nothing of dev
        return []
    dev = Answers.of(arrays, DEV)
    mixing = Mixing()
    return dev.scaled(mixing, dev.temperature(mixing)).coverage_table()
