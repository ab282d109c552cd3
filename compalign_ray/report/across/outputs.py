"""All that `report` can give of a study with `tasks`."""

from typing import TYPE_CHECKING

import pyarrow as pa

from compalign_ray.errors import InputError
from compalign_ray.report.across.tables import printed_tables
from compalign_ray.report.all_tasks import AllTasks, write_top_page
from compalign_ray.report.outputs import OneTaskOutputs, Outputs
from compalign_ray.report.pivots import GridScores, cell_scores
from compalign_ray.report.printed import PrintedTable, slug
from compalign_ray.report.results import write_page
from compalign_ray.store.study import Study
from compalign_ray.store.tasks import StudyOfTasks

if TYPE_CHECKING:
    from compalign_ray.report.drawing import Plot


class AllTasksOutputs(Outputs):
    def __init__(self, study: StudyOfTasks) -> None:
        self.study = study
        self.tasks = AllTasks.read(study)
        self.across = self.tasks.across

    def tables(self) -> dict[str, PrintedTable]:
        return printed_tables(self.across)

    def scores(self) -> GridScores:
        by_task = (cell_scores(it.snapshot, it.findings, task=name) for name, it in self.tasks.results.items())
        cells = [score for scores in by_task for score in scores]
        return GridScores(self.across.name, self.across.metric, cells, self.across.on_metrics)

    def plots(self) -> "dict[str, Plot]":
        from compalign_ray.report.across.page import bars
        from compalign_ray.report.figures import interval_plots

        kinds = {"effects": self.across.effects, "differences": self.across.differences}
        named = {slug(f"{kind} on {claim}"): some for kind in kinds for claim, some in bars(kinds[kind]).items()}
        return interval_plots(named, self.across.metric)

    def page(self) -> str:
        from compalign_ray.report.across.page import render

        return render(self.across, self.study.own_description["space"])

    def write_page(self) -> None:
        for name, results in self.tasks.results.items():
            write_page(self.study.tasks[name], results.snapshot, results.findings)
        write_top_page(self.tasks)

    def predictions(self) -> pa.Table:
        raise InputError(f"Predictions are those of one task. Name it with --task: {', '.join(self.tasks.results)}.")


def outputs_of(study: Study) -> AllTasksOutputs | OneTaskOutputs:
    return AllTasksOutputs(study) if isinstance(study, StudyOfTasks) else OneTaskOutputs(study)
