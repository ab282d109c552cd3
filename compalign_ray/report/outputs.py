"""All that `report` can give of a study, whatever parts the study has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from compalign_ray.errors import InputError, suggest
from compalign_ray.report.findings import find
from compalign_ray.report.grid_tables import differences_table, effects_table, results_table
from compalign_ray.report.pivots import GridScores, cell_scores, pivot
from compalign_ray.report.predictions import predictions_table
from compalign_ray.report.printed import PrintedTable
from compalign_ray.report.results import write_page
from compalign_ray.report.statistics import MIN_SEEDS
from compalign_ray.store.location import open_files
from compalign_ray.store.study import Study

if TYPE_CHECKING:
    from compalign_ray.report.drawing import Plot


class Outputs(ABC):
    """What draws is imported only when it is asked for, since matplotlib takes a second."""

    @abstractmethod
    def tables(self) -> dict[str, PrintedTable]: ...

    @abstractmethod
    def scores(self) -> GridScores: ...

    @abstractmethod
    def plots(self) -> "dict[str, Plot]":
        """Return the figures, each under a name for its file."""

    @abstractmethod
    def page(self) -> str: ...

    @abstractmethod
    def write_page(self) -> None:
        """Write the page into the study, with the files that it points to."""

    @abstractmethod
    def predictions(self) -> pa.Table: ...

    def table(self, name: str) -> PrintedTable:
        tables = self.tables()
        if name not in tables:
            raise InputError(f"The study has no table {name!r}. {suggest(name, tables)}")
        if not tables[name].rows:
            raise InputError(
                f"The table {name!r} has no row. It needs two cells that can be compared, each with its test scores. "
                f"Run the study to its end, with confirm.seeds of {MIN_SEEDS} or more."
            )
        return tables[name]

    def pivot(self, rows: Sequence[str], columns: str) -> PrintedTable:
        return pivot(self.scores(), rows, columns)

    def save_figures(self, folder: str) -> list[str]:
        """Write each figure as a PDF, and return the files' names."""
        files = open_files(folder)
        plots = {f"{name}.pdf": plot for name, plot in self.plots().items()}
        if not plots:
            raise InputError("The study has no figure yet. Wait until it has scores, or repeat its `run` command.")
        for name, plot in plots.items():
            files.write(name, plot.pdf())
        return list(plots)


class OneTaskOutputs(Outputs):
    def __init__(self, study: Study) -> None:
        self.study = study
        self.snapshot = study.snapshot()
        self.findings = find(study, self.snapshot)

    def tables(self) -> dict[str, PrintedTable]:
        builders = {"results": results_table, "effects": effects_table, "differences": differences_table}
        return {name: build(self.snapshot, self.findings) for name, build in builders.items()}

    def scores(self) -> GridScores:
        plan = self.snapshot.plan
        return GridScores(plan.name, plan.metric, cell_scores(self.snapshot, self.findings))

    def plots(self) -> "dict[str, Plot]":
        from compalign_ray.report.figures import study_figures

        return study_figures(self.study, self.snapshot, self.findings).by_file()

    def page(self) -> str:
        from compalign_ray.report.page import render

        return render(self.study, self.snapshot, self.findings)

    def write_page(self) -> None:
        write_page(self.study, self.snapshot, self.findings)

    def predictions(self) -> pa.Table:
        return predictions_table(self.study, self.snapshot, self.findings)
