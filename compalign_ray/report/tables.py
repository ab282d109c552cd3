"""`trials.parquet`, a row for each trial, and `summary.parquet`, a row for each cell."""

import io
from statistics import fmean, stdev
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from compalign_ray.report.findings import NO_FINDINGS, Comparison, Findings
from compalign_ray.report.ranking import cost_of, dev_score, has_collapsed, recommended_cell, seed_runs
from compalign_ray.report.statistics import wilson
from compalign_ray.store.files import Files
from compalign_ray.store.records import FORMAT_VERSION, Cell, Trial, label
from compalign_ray.store.snapshot import Snapshot

_TRIAL_KEYS = {
    "trial_id": "string",
    "stage": "string",
    "cell": "string",
    "model": "string",
    "views": "string",
    "seed": "int64",
}
_TRIAL_RESULTS = {
    "outcome": "string",
    "epochs": "int64",
    "best_epoch": "int64",
    "dev_score": "double",
    "dev_loss": "double",
    "test_score": "double",
    "train_seconds": "double",
    "node": "string",
    "error": "string",
}
_CELL_RESULTS = {
    "winner_id": "string",
    "trials": "int64",
    "dev_score": "double",
    "collapse_rate": "double",
    "collapse_low": "double",
    "collapse_high": "double",
    "reference": "string",
    "seeds": "int64",
    **dict.fromkeys(("test_mean", "test_std", "delta", "delta_low", "delta_high", "p_adjusted"), "double"),
    "confirm_dev_score": "double",
    "recommended": "bool",
    "tied_for_best": "bool",
    "model_bytes": "int64",
    "predict_ms": "double",
    "collapsed": "bool",
    "majority_score": "double",
}


def parameter_columns(params: dict[str, Any]) -> dict[str, Any]:
    """Return parameters as columns. Noise is text, so that `none` differs from the null of a model without noise."""
    return {name: label(value) if name in ("noise", "input_noise") else value for name, value in params.items()}


def _scales(winner: Trial | None) -> dict[str, float]:
    """Return the scales at which a cell's noises won, where the space names them as parameters."""
    params = winner.params if winner else {}
    return {name: params[name] for name in ("noise_scale", "input_noise_scale") if isinstance(params.get(name), float)}


def trial_row(snapshot: Snapshot, trial: Trial) -> dict[str, Any]:
    history = snapshot.history(trial)
    outcome = snapshot.outcome(trial)
    best = history.best
    return {
        "trial_id": trial.id,
        "stage": trial.stage,
        "cell": trial.cell,
        "seed": trial.seed,
        **parameter_columns(trial.params),
        "outcome": outcome,
        "epochs": len(history.epochs),
        "best_epoch": best and best.epoch,
        "dev_score": best and best.dev_score,
        "dev_loss": best and best.dev_loss,
        "test_score": history.test and history.test.score,
        "train_seconds": sum(record.train_seconds for record in history.epochs),
        "node": history.epochs[-1].node if history.epochs else None,
        "error": str(history.failure).partition("\n")[0] if outcome == "failed" else None,
    }


def scores_beside(snapshot: Snapshot, cell: Cell) -> dict[str, float]:
    """Return the mean over the seeds of each further test score, such as UAS."""
    seeds = [test.beside for trial in snapshot.confirmations(cell) if (test := snapshot.history(trial).test)]
    if not seeds:
        return {}
    return {name: fmean(scores[name] for scores in seeds) for name in seeds[0]}


def _test_scores(snapshot: Snapshot, cell: Cell, findings: Findings) -> list[float]:
    """Return each seed's score. Under folds, it is the mean over them until the pooled predictions have been read."""
    if len(snapshot.folds) > 1 and cell.name in findings.tested:
        return findings.tested[cell.name].runs.scores.tolist()
    by_seed = ((snapshot.history(trial).test for trial in trials) for trials in seed_runs(snapshot, cell))
    return [fmean(test.score for test in tests if test) for tests in by_seed]


def cell_row(snapshot: Snapshot, cell: Cell, findings: Findings = NO_FINDINGS) -> dict[str, Any]:
    winner = snapshot.winner(cell)
    leaders = [leader for fold in snapshot.folds if (leader := fold.leader(fold.cells[cell.name]))]
    dev_scores = [standing[0] for leader in leaders if (standing := snapshot.history(leader).standing)]
    outcomes = [snapshot.outcome(trial) for trial in cell.trials]
    ended = [outcome for outcome in outcomes if outcome not in (None, "failed")]
    scores = _test_scores(snapshot, cell, findings)
    low, high = wilson(ended.count("collapsed"), len(ended)) if ended else (None, None)
    return {
        "cell": cell.name,
        **parameter_columns(cell.values),
        **_scales(winner),
        "views": cell.views or None,
        "winner_id": winner and winner.id,
        "trials": len(cell.trials),
        "dev_score": fmean(dev_scores) if dev_scores else None,
        "collapse_rate": ended.count("collapsed") / len(ended) if ended else None,
        "collapse_low": low,
        "collapse_high": high,
        "reference": cell.reference,
        "seeds": len(scores),
        "test_mean": fmean(scores) if scores else None,
        "test_std": stdev(scores) if len(scores) > 1 else None,
        "confirm_dev_score": dev_score(snapshot, cell) if scores else None,
        **vars(cost_of(snapshot, cell)),
        "collapsed": has_collapsed(snapshot, cell),
        "majority_score": findings.majority and findings.majority.score,
        **{f"test_{name.replace('-', '_')}": score for name, score in scores_beside(snapshot, cell).items()},
    }


def typed_table(rows: list[dict[str, Any]], types: dict[str, str | None]) -> pa.Table:
    def column(name: str, kind: str | None) -> pa.Array:
        values = [row.get(name) for row in rows]
        kinds = {type(value) for value in values if value is not None}
        if kind is None and (len(kinds) > 1 or kinds & {dict, list}):
            values = [None if value is None else label(value) for value in values]
        return pa.array(values, kind)

    columns = {name: column(name, kind) for name, kind in types.items()}
    return pa.table(columns, metadata={"format_version": str(FORMAT_VERSION)})


def trials_table(snapshot: Snapshot) -> pa.Table:
    trials = [trial for trial in snapshot.trials() if trial.stage != "audit"]
    params = {name: None for trial in trials for name in trial.params if name not in _TRIAL_KEYS}
    table = typed_table([trial_row(snapshot, trial) for trial in trials], {**_TRIAL_KEYS, **params, **_TRIAL_RESULTS})
    if len(snapshot.folds) == 1:
        return table
    folds = {trial.id: number for number, fold in enumerate(snapshot.folds, 1) for trial in fold.trials()}
    return table.append_column("fold", pa.array([folds[trial.id] for trial in trials]))


def _comparison_columns(comparison: Comparison | None) -> dict[str, Any]:
    if comparison is None:
        return {}
    low, high = comparison.interval or (None, None)
    return {"delta": comparison.delta, "delta_low": low, "delta_high": high, "p_adjusted": comparison.p_adjusted}


def summary_table(snapshot: Snapshot, findings: Findings) -> pa.Table:
    best = recommended_cell(snapshot)
    rows = [
        {
            **cell_row(snapshot, cell, findings),
            **_comparison_columns(findings.comparisons.get(cell.name)),
            "recommended": cell is best,
            "tied_for_best": findings.tied.get(cell.name),
        }
        for cell in snapshot.plan.cells
    ]
    types = {"cell": "string", **dict.fromkeys(snapshot.plan.grid), "views": "string", **_CELL_RESULTS}
    return typed_table(rows, types | {name: "double" for row in rows for name in row if name not in types})


def write_parquet(files: Files, name: str, table: pa.Table) -> None:
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    files.write(name, buffer.getvalue())


def write_tables(files: Files, snapshot: Snapshot, findings: Findings) -> None:
    write_parquet(files, "trials.parquet", trials_table(snapshot))
    write_parquet(files, "summary.parquet", summary_table(snapshot, findings))
