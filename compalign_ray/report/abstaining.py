"""The report's table of accuracy against coverage, from which a user chooses `predict --abstain`."""

from compalign_ray.report.runs import Tested
from compalign_ray.report.shipping import pooled_dev, shipped_runs
from compalign_ray.store.snapshot import Snapshot
from compalign_ray.store.study import Study
from compalign_ray.tasks.mixing import Mixing


def abstaining(study: Study, snapshot: Snapshot, best: Tested | None) -> list[dict[str, str]]:
    """Return the table of the model that `export` takes, scaled as its export is. Only single labels have one."""
    if best is None or best.confidences is None:
        return []
    dev = pooled_dev(shipped_runs(study, snapshot, best.cell))
    if dev is None:
        return []
    mixing = Mixing()
    return dev.scaled(mixing, dev.temperature(mixing)).coverage_table()
