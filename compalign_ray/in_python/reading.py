"""Read a study into the tables that the Python interface returns."""

from compalign_ray.in_python.study_tables import StudyTables
from compalign_ray.report.across.tables import results_table
from compalign_ray.report.across.verdict import verdict as verdict_over_tasks
from compalign_ray.report.all_tasks import AllTasks
from compalign_ray.report.findings import find
from compalign_ray.report.main_table import main_table
from compalign_ray.report.tables import summary_table, trials_table
from compalign_ray.report.verdict import verdict
from compalign_ray.store.study import Study
from compalign_ray.store.tasks import StudyOfTasks


def study_tables(study: Study) -> StudyTables:
    if isinstance(study, StudyOfTasks):
        return all_tasks_tables(AllTasks.read(study))
    snapshot = study.snapshot()
    findings = find(study, snapshot)
    tables = trials_table(snapshot), summary_table(snapshot, findings)
    return StudyTables(snapshot.complete, *tables, verdict(snapshot, findings), main_table(snapshot, findings))


def all_tasks_tables(tasks: AllTasks) -> StudyTables:
    printed = results_table(tasks.across).tidied()
    rows = [dict(zip(printed.headings, row, strict=True)) for row in printed.rows]
    tables = tasks.trials_table(), tasks.summary_table()
    return StudyTables(tasks.complete, *tables, verdict_over_tasks(tasks.across), rows, printed.numbers)
