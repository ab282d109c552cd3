"""Do a table's further columns help, and as much as in scikit-learn's ColumnTransformer?

The task is the `Rating` of a clothing review. Our side is `init --label Rating`, `run --budget`, `export` and
`predict`, once as `init` wrote it and once without the features. Their side reads the columns that `init` chose, and is
fitted to train and dev. Its best model is picked by its test score, which favours it.
"""

import argparse
import csv
import io
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import yaml
from pyarrow import csv as arrow_csv
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.data import DATA
from benchmarks.first_runs import FirstRun, kept
from benchmarks.five_lines import FEATURES, RESAMPLES
from benchmarks.measuring import cli, show
from benchmarks.tables import RESULTS, SCORES, Table

LABEL = "Rating"
FILES = {split: DATA / f"clothing-reviews/{split}.csv.gz" for split in ("train", "dev", "test")}
TEXT_FEATURES = ("words", "bigrams", "bigrams and characters", "MiniLM")
CLASSIFIERS = {
    **{f"LinearSVC, C {c}": partial(LinearSVC, C=c, random_state=0) for c in (0.01, 0.03, 0.1, 0.3, 1)},
    **{f"logistic regression, C {c}": partial(LogisticRegression, C=c, max_iter=1000) for c in (0.1, 0.3, 1, 3)},
}
SCALERS = {"standardised": StandardScaler, "ranked": partial(QuantileTransformer, random_state=0)}


@dataclass(frozen=True)
class ColumnsRun(FirstRun):
    has_features: bool = True

    def space(self) -> Path:
        space = RESULTS / f"{self.table.name}.yaml"
        if not space.exists():
            options = ["--label", LABEL, "--dev", FILES["dev"], "--test", FILES["test"], "--metric", self.table.metric]
            options += [] if self.has_features else ["--no-features"]
            subprocess.run(cli("init", FILES["train"], *options, "--out", space), check=True)
        return space


def rows_of(*splits: str) -> pa.Table:
    options = arrow_csv.ParseOptions(newlines_in_values=True)
    return pa.concat_tables(arrow_csv.read_csv(FILES[split], parse_options=options) for split in splits)


def ours(run: ColumnsRun) -> dict:
    command = cli("predict", run.model(), FILES["test"], "--verbatim")
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode()
    labels = [row["prediction"] for row in csv.DictReader(io.StringIO(printed, newline=""))]
    # Without features a row with no text gets no prediction, and the commonest rating stands in.
    commonest = int(np.bincount(rows_of("train")[LABEL]).argmax())
    return {"predicted": [int(label or commonest) for label in labels], "note": run.outcome()}


def theirs(task: dict, text_features: str, metric: str) -> dict:
    """Return the test predictions of each classifier over one kind of text features, with a block for each column."""
    train, test = rows_of("train", "dev"), rows_of("test")
    names = [*task["text"], *task["features"]]
    train_cells, test_cells = (np.array([rows[name].to_pylist() for name in names], object).T for rows in (train, test))
    features = range(len(task["text"]), len(names))
    numeric = [place for place in features if pa.types.is_integer(train[names[place]].type)]
    transformer = make_column_transformer(
        *((FEATURES[text_features](), place) for place in range(len(task["text"]))),
        (OneHotEncoder(handle_unknown="ignore"), [place for place in features if place not in numeric]),
    )
    results = {}
    with threadpool_limits(1):
        blocks = transformer.fit_transform(train_cells), transformer.transform(test_cells)
        for scaling, make_scaler in SCALERS.items():
            scaler = make_scaler().fit(train_cells[:, numeric])
            train_inputs, test_inputs = (
                beside(block, scaler.transform(cells[:, numeric]))
                for block, cells in zip(blocks, (train_cells, test_cells), strict=True)
            )
            for name, weights in product(CLASSIFIERS, (None, "balanced") if metric == "macro-f1" else (None,)):
                model = CLASSIFIERS[name](class_weight=weights).fit(train_inputs, train[LABEL].to_numpy())
                key = ", ".join(filter(None, (text_features, f"{scaling} numbers", name, weights)))
                results[key] = model.predict(test_inputs).tolist()
    return results


def beside(block, numbers: np.ndarray):
    return sparse.hstack([block, numbers], format="csr") if sparse.issparse(block) else np.hstack([block, numbers])


def resampled(metric: str, predicted: Sequence[int]) -> tuple[float, np.ndarray]:
    """Return the test score, and the scores of resampled test rows, which are the same rows for every model."""
    truth, answers = rows_of("test")[LABEL].to_numpy(), np.array(predicted)
    draws = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    score = SCORES[metric]
    return score(truth, answers), np.array([score(truth[rows], answers[rows]) for rows in draws])


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--metric", default="macro-f1", choices=["macro-f1", "accuracy"])
    parser.add_argument("--text-features", nargs="+", default=TEXT_FEATURES, choices=TEXT_FEATURES, help="Theirs.")
    parser.add_argument(
        "--measure",
        nargs="*",
        choices=["ours", "text", "theirs"],
        default=["ours", "text", "theirs"],
        help="Ours and text, which is ours without features, need two idle cores. With none, kept results are shown.",
    )
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    metric = options.metric
    RESULTS.mkdir(parents=True, exist_ok=True)
    runs = {
        side: ColumnsRun(Table(f"ratings-{metric}-{side}", "", metric), options.budget, has_features=side == "ours")
        for side in ("ours", "text")
    }
    sides = {
        title: kept(f"{runs[side].name}-predicted", partial(ours, runs[side]), wanted=side in options.measure)
        for side, title in (("ours", "All columns"), ("text", "The text columns alone"))
    }
    task = yaml.safe_load(runs["ours"].space().read_text())["task"]
    models = {}
    for name in options.text_features:
        measure = partial(theirs, task, name, metric)
        models |= kept(f"ratings-{metric}-theirs-{name}", measure, wanted="theirs" in options.measure)
    if models:
        truth = rows_of("test")[LABEL].to_numpy()
        best = max(models, key=lambda name: SCORES[metric](truth, models[name]))
        sides["ColumnTransformer"] = {"predicted": models[best], "note": f"{best}; the best of {len(models)}"}
    scores = {title: resampled(metric, side["predicted"]) for title, side in sides.items() if side}
    rows = []
    for title, (score, draws) in scores.items():
        lead = ""
        if title != "All columns" and (first := scores.get("All columns")):
            lead = f"{first[0] - score:+.3f} ± {np.std(first[1] - draws):.3f}"
        rows.append([title, f"{score:.3f} ± {draws.std():.3f}", lead, sides[title]["note"]])
    show(f"Ratings of clothes, --budget {options.budget}", ["Side", f"Test {metric}", "Our lead", ""], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
