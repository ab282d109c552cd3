"""The results of a study with `tasks`, and what its top folder holds of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from compalign_ray.errors import InputError
from compalign_ray.report.across.findings import Across
from compalign_ray.report.across.tables import across_table
from compalign_ray.report.findings import find
from compalign_ray.report.results import Results
from compalign_ray.report.tables import summary_table, trials_table, write_parquet
from compalign_ray.store.records import label
from compalign_ray.store.study import PAGE
from compalign_ray.store.tasks import StudyOfTasks


@dataclass(frozen=True)
class AllTasks:
    study: StudyOfTasks
    results: dict[str, Results]
    """Those of each task that has started, in the space's order. `study.tasks` has its Study."""

    @classmethod
    def read(cls, study: StudyOfTasks) -> "AllTasks":
        snapshots = study.snapshots()
        if not snapshots:
            raise InputError(f"{study.files.location} has started no task yet. Wait, or repeat its `run` command.")
        return cls(study, {name: Results(shot, find(study.tasks[name], shot)) for name, shot in snapshots.items()})

    @property
    def waiting(self) -> list[str]:
        """The tasks that have not started."""
        return [name for name in self.study.names if name not in self.results]

    @property
    def complete(self) -> bool:
        return self.across.complete

    @cached_property
    def across(self) -> Across:
        return Across(self.study.name, self.results, self.waiting)

    def trials_table(self) -> pa.Table:
        return _stacked({name: trials_table(results.snapshot) for name, results in self.results.items()})

    def summary_table(self) -> pa.Table:
        return _stacked({name: summary_table(it.snapshot, it.findings) for name, it in self.results.items()})


def write_all_tasks(tasks: AllTasks) -> None:
    """Write the results over all tasks. Each task's own are in its folder already."""
    files = tasks.study.files
    write_parquet(files, "trials.parquet", tasks.trials_table())
    write_parquet(files, "summary.parquet", tasks.summary_table())
    write_parquet(files, "across.parquet", across_table(tasks.across))
    write_top_page(tasks)


def write_top_page(tasks: AllTasks) -> None:
    from compalign_ray.report.across.page import render

    page = render(tasks.across, tasks.study.own_description["space"])
    tasks.study.files.write(PAGE, page.encode(errors="replace"))  # a path need not be UTF-8


def _stacked(tables: Mapping[str, pa.Table]) -> pa.Table:
    """Put the tasks' tables one below another, behind the column `task`. A column that a task lacks is null there."""
    mixed = {name for table in tables.values() for name in table.column_names if _types_differ(tables, name)}
    parts = []
    for task, table in tables.items():
        for name in mixed.intersection(table.column_names):
            texts = [None if value is None else label(value) for value in table[name].to_pylist()]
            table = table.set_column(table.column_names.index(name), name, pa.array(texts, "string"))
        parts.append(table.add_column(0, "task", pa.array([task] * len(table), "string")))
    return pa.concat_tables(parts, promote_options="default")


def _types_differ(tables: Mapping[str, pa.Table], column: str) -> bool:
    """Say whether a parameter has values of different types in different tasks. As within a task, it is then text."""
    return len({table[column].type for table in tables.values() if column in table.column_names} - {pa.null()}) > 1
