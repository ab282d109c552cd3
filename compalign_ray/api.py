"""The Python interface: fit a table, or run a study, read its tables, export a model and predict with it.

Every function raises `compalign_ray.errors.CompalignError` where the command would print a message.

The examples go on from one another: `run` makes the study that `read` and `export` use, and `export` makes the model
that `load_model` loads. They run offline, on generated data.

    >>> from compalign_ray import api
"""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from compalign_ray.cores import limited_cores
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.evaluation.files import evaluate_file
from compalign_ray.evaluation.results import ModelScores
from compalign_ray.export.exporting import dev_rows, export_model
from compalign_ray.export.writing import COMMONEST
from compalign_ray.in_python.evaluating import GivenModels, as_file, named_models
from compalign_ray.in_python.first_space import first_space
from compalign_ray.in_python.fitted import FittedModel, load_fitted
from compalign_ray.in_python.reading import study_tables
from compalign_ray.in_python.report_table import ReportTable
from compalign_ray.in_python.spaces import with_stored_tables
from compalign_ray.in_python.study_tables import StudyTables
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.ensemble import load_predictor
from compalign_ray.inference.own_code import edited_code
from compalign_ray.inference.parser import Parser
from compalign_ray.inference.tagger import Tagger
from compalign_ray.progress import WARNINGS
from compalign_ray.report.across.outputs import outputs_of
from compalign_ray.report.limits import CostLimits
from compalign_ray.report.outputs import Outputs
from compalign_ray.search.clock import stopwatch
from compalign_ray.search.driver import run_study
from compalign_ray.search.executors import choose_executor
from compalign_ray.space.durations import budget_change
from compalign_ray.space.loading import load_space
from compalign_ray.space.stored import names_a_study, stored_space
from compalign_ray.store.earlier import Unfinished
from compalign_ray.store.location import open_files
from compalign_ray.store.opening import open_study

__all__ = [
    "FittedModel",
    "ModelScores",
    "Parser",
    "ReportTable",
    "StudyTables",
    "Tagger",
    "TextClassifier",
    "evaluate",
    "export",
    "fit",
    "load_model",
    "load_parser",
    "pivot",
    "read",
    "run",
    "save_figures",
    "table",
]


def fit(
    table: Any,
    *,
    text: str | int | Sequence[str | int] | None = None,
    features: Sequence[str | int] | None = None,
    label: str | int | Sequence[str | int] | None = None,
    budget: str | float | None = None,
    dev: Any = None,
    test: Any = None,
    encoder: str | Path | bool = True,
    vectors: Sequence[str | Path] = (),
    refit: bool | None = None,
    out: str | Path | None = None,
    changes: Sequence[str] = (),
    in_process: bool = False,
    cpus: int | None = None,
    **task: Any,
) -> FittedModel:
    """Do `init`, `run` and `export` in one, and return the recommended model.

    Args:
        table: A DataFrame, an Arrow table, a dict of columns or the path of a table; or a list of those.
        text: The column of the text, or a list of those that are read as one text. By default it is guessed.
        features: Columns of numbers or categories to read beside the text. They are guessed only if `text` is.
        label: The column of the label, or a list with a 0/1 column for each label. By default it is guessed.
        budget: The search's time limit, as seconds or as a text such as "10m".
        dev: A table to tune on. By default it is a tenth of `table`.
        test: A table for the final scores. By default it is a tenth of `table`.
        encoder: An encoder's name on the hub or its folder; True for a MiniLM; or False to stay offline.
        vectors: Vector files, or names such as "glove-840b".
        refit: Whether to train the chosen model again, on train and dev together. The default is that of `export`.
        out: A folder or an s3:// address that keeps the study and its report. The same call then resumes it.
        changes: Each is what `--set` takes.
        in_process: Whether to run the trials in this process, with no Ray.
        cpus: The most of this machine's cores to use.
        task: Further keys of the space's task, such as `text2`, `target`, `metric`, `group`, `id`, `date` or `labels`.

    Returns:
        The model, with the search's results in its `study`. It is stored nowhere until you call its `save`.

    Example:
        On real data, leave out the last three arguments. An encoder, every core and every model do better.

        >>> topics = {"billing": ["invoice", "refund", "payment"], "login": ["password", "account", "code"]}
        >>> rows = [(f"{word} problem {n}", team) for team in topics for word in topics[team] for n in range(20)]
        >>> tickets = {"message": [text for text, _ in rows], "team": [team for _, team in rows]}
        >>> fitted = api.fit(
        ...     tickets, text="message", label="team",
        ...     encoder=False, in_process=True, changes=["grid={model: [ngram-linear]}", "overrides=[]"],
        ... )
        >>> fitted.predict(["I forgot my password", "please send the invoice"]).labels
        ['login', 'billing']
    """
    budget_change(budget, "budget")  # refuses a bad one before an encoder is downloaded
    splits = {name: rows for name, rows in {"dev": dev, "test": test}.items() if rows is not None}
    keys = {"text": text, "features": features, "label": label, **task}
    given = {key: value for key, value in keys.items() if value is not None}
    space = first_space({"train": table, **splits}, given, encoder, vectors)
    if not out:  # with no study to export it from, a student would only take time
        space["confirm"].pop("student", None)
    with (
        tempfile.TemporaryDirectory(prefix="compalign-study-") as scratch,
        tempfile.TemporaryDirectory(prefix="compalign-model-") as folder,
    ):
        study = run(space, out or scratch, changes=changes, in_process=in_process, budget=budget, cpus=cpus)
        if Unfinished.read(open_files(str(out or scratch))):
            raise CompalignError(f"Trials failed, so there is no new model. `compalign-search status {out}` says why.")
        exported = export_model(str(out or scratch), folder, reporter=WARNINGS, refit=refit)
        return load_fitted(Path(folder), study, dev_rows(exported.space))


def run(
    space: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    changes: Sequence[str] = (),
    address: str | None = None,
    in_process: bool = False,
    budget: str | float | None = None,
    cpus: int | None = None,
) -> StudyTables:
    """Do what `compalign-search run` does, without showing progress. What the command would note is a warning.

    Args:
        space: A YAML file, the name of a shipped space, or a dict with the file's keys. In a dict, a task's
            `train`, `dev` and `test` may be DataFrames, Arrow tables or dicts of columns. Or else a study, which
            then resumes with the space and the budget that it remembers.
        out: The folder or the s3:// address that keeps the study. It can be left out if `space` is a study.
        changes: Each is what `--set` takes.
        address: The Ray cluster to join. Without one, a process that is connected to Ray uses that connection
            and leaves it open, and any other starts a private Ray on this machine.
        in_process: Whether to run the trials in this process, with no Ray.
        budget: The time limit, as seconds or as a text such as "10m".
        cpus: The most of this machine's cores to use.

    Returns:
        The study's tables as this run leaves them. Their `complete` is false if trials failed.

    Example:
        >>> space = {
        ...     "task": {"format": "table", "train": "generated:train.csv", "limit": {"train": 200}},
        ...     "grid": {"model": ["ngram-linear"]},
        ... }
        >>> api.run(space, "studies/reviews", in_process=True).complete
        True
    """
    elapsed = stopwatch()
    executor = choose_executor(address, in_process=in_process)
    changes = [*changes, *budget_change(budget, "budget")]
    study = str(space) if not isinstance(space, Mapping) and names_a_study(str(space)) else None
    if not (out := out or study):
        raise InputError("A new study needs `out`, the folder or the s3:// address that keeps it.")
    stored = with_stored_tables(space, str(out)) if isinstance(space, Mapping) else nullcontext(space)
    with stored as source, limited_cores(cpus):
        expansion = stored_space(study, changes, WARNINGS) if study else load_space(source, changes)
        run_study(expansion, str(out), executor, WARNINGS, elapsed)
    return read(out, latest=True)


def read(out: str | Path, *, task: str | None = None, latest: bool = False) -> StudyTables:
    """Return a study's last finished results or, if it has none yet, its tables as they stand now.

    Args:
        out: The folder or the s3:// address of the study, or of the earlier results in its `earlier/<n>`.
        task: The one task to read, of a study that has several. Without it, the tables have them all.
        latest: Whether to show a run that is going or has stopped, even if an earlier one has finished.

    Example:
        >>> api.read("studies/reviews").summary["cell"].to_pylist()
        ['ngram-linear']
    """
    return study_tables(open_study(str(out), WARNINGS, latest=latest, task=task))


def _outputs(out: str | Path, task: str | None, latest: bool) -> Outputs:
    return outputs_of(open_study(str(out), WARNINGS, latest=latest, task=task))


def table(out: str | Path, name: str = "results", *, task: str | None = None, latest: bool = False) -> ReportTable:
    """Return one table of a study's report, as `report --table` gives it.

    Args:
        out: The folder or the s3:// address of the study.
        name: "results", "effects" or "differences"; or, over several tasks, "pairs".
        task: The one task to report on, of a study that has several.
        latest: Whether to show a run that is going or has stopped, even if an earlier one has finished.

    Example:
        >>> "tab:reviews" in api.table("studies/reviews").to_latex(label="tab:reviews")
        True
    """
    return ReportTable(_outputs(out, task, latest).table(name))


def pivot(
    out: str | Path, rows: str | Sequence[str], columns: str, *, task: str | None = None, latest: bool = False
) -> ReportTable:
    """Return a study's test scores by the axes of its grid, as `report --pivot` gives them.

    Args:
        out: The folder or the s3:// address of the study.
        rows: The axis down the side, or a list of them. An entry is the mean over the axes that are not named.
        columns: The axis along the top.
        task: The one task to report on, of a study that has several. Without it, "task" is an axis.
        latest: Whether to show a run that is going or has stopped, even if an earlier one has finished.

    Example:
        Here `studies/words` is a study of two models.

        >>> api.pivot("studies/words", "views", "model").numbers.column_names
        ['views', 'align-embed-separate', 'cnn']
    """
    return ReportTable(_outputs(out, task, latest).pivot([rows] if isinstance(rows, str) else rows, columns))


def save_figures(out: str | Path, folder: str | Path, *, task: str | None = None, latest: bool = False) -> list[str]:
    """Save each figure of a study's report as a PDF, as `report --figures` does, and return the files' names.

    Args:
        out: The folder or the s3:// address of the study.
        folder: The folder or the s3:// address for the figures. Files of the same names are replaced.
        task: The one task to report on, of a study that has several.
        latest: Whether to show a run that is going or has stopped, even if an earlier one has finished.

    Example:
        >>> api.save_figures("studies/reviews", "figures")
        ['curves-1-ngram-linear.pdf'...]
    """
    return _outputs(out, task, latest).save_figures(str(folder))


def export(
    out: str | Path,
    folder: str | Path,
    *,
    task: str | None = None,
    cell: str | None = None,
    cheapest: bool = False,
    max_ms: float | None = None,
    max_mb: float | None = None,
    refit: bool | None = None,
    format: str = "torch",
    words: int = COMMONEST,
    changes: Sequence[str] = (),
) -> None:
    """Write a study's model as `compalign-search export` does, and warn if the study is incomplete.

    Args:
        out: The folder or the s3:// address of the study. Its corpus and vector files are read once more.
        folder: The folder or the s3:// address for the model. It must be new, empty or an earlier export.
        task: The task whose model to export. A study that has several needs it.
        cell: The name of the cell to export. By default it is the recommended one.
        cheapest: Whether to take the fastest of the cells that are tied for best.
        max_ms: Take the best cell on dev of those that need at most so many milliseconds of one core for a text.
        max_mb: Take the best cell on dev of those that need at most so many megabytes. It can go with `max_ms`.
        refit: Whether to train the model again, on train and dev together. By default it is, unless that is
            impossible or would take over 15 minutes.
        format: "torch"; or "onnx" or "onnx-int8", which add a graph and a `predict.py` that needs no torch.
        words: How many of each view's commonest words get a vector, beside the study's own words.
        changes: Each is what `--set` takes, and says where an input is now.

    Example:
        >>> api.export("studies/reviews", "review-model", cell="ngram-linear")
    """
    limits = CostLimits(max_ms, max_mb)
    export_model(
        str(out),
        str(folder),
        cell,
        words,
        changes,
        WARNINGS,
        task=task,
        cheapest=cheapest,
        limits=limits,
        refit=refit,
        format=format,
    )


def load_model(folder: str | Path) -> TextClassifier | Tagger:
    """Load an exported classifier, model of a score, or tagger. Each may be an ensemble.

    Args:
        folder: The folder or the s3:// address that `export` or `save` wrote. If the model is a user's own, loading it
            imports that user's module.

    Example:
        >>> model = api.load_model("review-model")
        >>> model.labels
        ['negative', 'positive']
    """
    model = load_predictor(folder)
    for warning in edited_code(model.description):
        warnings.warn(warning, stacklevel=2)
    return model


def evaluate(
    models: GivenModels,
    table: Any,
    *,
    label: str | int | Sequence[str | int] = (),
    metric: str | None = None,
    all_rows: bool = False,
) -> ModelScores:
    """Score exported classifiers or taggers on labelled data, and compare each with the first, as the command does.

    Args:
        models: A model's folder or a loaded model; a list of them, the oldest first; or a dict that names them.
        table: A DataFrame, an Arrow table, a dict of columns, or the path of a table or of tagged tokens.
        label: The column of the label, or a list with a 0/1 column for each label. By default it is the study's.
        metric: The metric to compare by. By default it is the first model's.
        all_rows: Whether to score also the rows that a model was trained or tuned on.

    Returns:
        The scores, by class too, and the comparisons. Read its `notes`, which say what was left out.

    Example:
        Here `fitted` is the model in the example of `api.fit`, which does not know the label `sales`.

        >>> november = {"message": ["my refund", "my password", "my quote"], "team": ["billing", "login", "sales"]}
        >>> api.evaluate({"october": fitted}, november).scores.select(["accuracy", "unknown_labels"]).to_pylist()
        [{'accuracy': 0.666..., 'unknown_labels': ['sales']}]
    """
    named = named_models(models)
    columns = [str(label)] if isinstance(label, str | int) else list(map(str, label))
    with as_file(table) as path:
        return evaluate_file(
            named, path, TableOptions(), WARNINGS, label_columns=columns, metric=metric, all_rows=all_rows
        )


def load_parser(folder: str | Path) -> Parser:
    """Load an exported parser.

    Args:
        folder: The folder or the s3:// address to which `export` wrote a model that was trained on a treebank.

    Example:
        Here `my-parser` is the export of a `transition-parser`.

        >>> api.load_parser("my-parser").language
        'en'
    """
    return Parser(folder)
