"""Which rule for recommending a cell scores best, over many small dev splits?

Four cheap cells are trained on some hundred rows of a training file. Its other rows are divided again and again: a dev
split tunes the cells and chooses among them, and the rest scores the choice.
The rule was made on the first two corpora.
"""

from collections import defaultdict

import numpy as np

from benchmarks.choosing_cells import Cells, Sample, train_cells
from benchmarks.measuring import show
from compalign_ray.report.calibration import best_temperature
from compalign_ray.search.selection import cross_fitted_weights, greedy_weights, select
from compalign_ray.tasks.mixing import Mixing

SAMPLES = [
    Sample("banking77", "banking77/train.csv", 45, 9, per_class=True),
    Sample("trec", "trec/train.csv", 2500, 700),
    Sample("clinc150", "clinc150/train.csv", 26, 9, per_class=True),
    Sample("cr", "cr/all.csv.gz", 2000, 700),
    Sample("mpqa", "mpqa/all.csv.gz", 2500, 700),
    Sample("subj", "subj/all.csv.gz", 2000, 700),
]
DEV_ROWS = 80
DEV_DRAWS = 40
MIXING = Mixing()
Fit = tuple[np.ndarray, np.ndarray]


def accuracy(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (probabilities.argmax(-1) == labels).mean(-1)


def calibrated(probabilities: np.ndarray, labels: np.ndarray, dev: np.ndarray) -> np.ndarray:
    return MIXING.scaled(probabilities, best_temperature(MIXING, labels[dev], probabilities[dev]))


def tuned(network: np.ndarray, labels: np.ndarray, dev: np.ndarray) -> np.ndarray:
    """Choose a rate and then the confirm run's epoch on dev, as a study does."""
    on_dev = network[..., dev, :]
    right = on_dev[..., np.arange(len(dev)), labels[dev]]
    standing = accuracy(on_dev, labels[dev]) + 1e-4 * np.log(right + 1e-30).mean(-1)
    rate = standing[:, 0].max(1).argmax()
    return network[rate, 1, standing[rate, 1].argmax()]


def cross_validated(fits: list[Fit], train_labels: np.ndarray) -> Fit:
    """Take the C with the least loss out of fold. Return its probabilities on the pool, and its evidence on train."""
    scaled = []
    for on_pool, on_train in fits:
        temperature = best_temperature(MIXING, train_labels, on_train)
        evidence = MIXING.evidence(train_labels, MIXING.scaled(on_train, temperature))
        scaled.append((MIXING.scaled(on_pool, temperature), evidence))
    return min(scaled, key=lambda fit: MIXING.loss(fit[1]))


def recommendations(cells: Cells, validated: list[Fit], dev: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each rule, the probabilities on the pool of what it recommends."""
    labels = cells.labels
    networks = [calibrated(tuned(network, labels, dev), labels, dev) for network in cells.networks]
    linear = [max((fit[0] for fit in fits), key=lambda fit: accuracy(fit[dev], labels[dev])) for fits in cells.linear]
    members = np.array([*(calibrated(fit, labels, dev) for fit in linear), *networks])
    with_folds = np.array([*(on_pool for on_pool, _ in validated), *networks])
    out_of_fold = {number: evidence[None] for number, (_, evidence) in enumerate(validated)}

    def on_dev(stacked: np.ndarray) -> np.ndarray:
        return np.array([[MIXING.evidence(labels[dev], member[dev])] for member in stacked])

    evidence = on_dev(members)
    ensemble = np.tensordot(greedy_weights(MIXING, evidence), members, 1)
    held_out = np.einsum("me,mec->ec", cross_fitted_weights(MIXING, evidence), members[:, dev])
    standings = [
        (accuracy(answers, labels[dev]), -MIXING.loss(MIXING.evidence(labels[dev], answers)))
        for answers in (*members[:, dev], held_out)
    ]
    return {
        "Best dev score": [*members, ensemble][standings.index(max(standings))],
        "Ensemble first": np.tensordot(select(MIXING, evidence, {}).weights, members, 1),
        "With cross-validation": np.tensordot(select(MIXING, on_dev(with_folds), out_of_fold).weights, with_folds, 1),
    }


def measure(sample: Sample) -> dict[str, str]:
    """Give the first rule's mean accuracy, and each other's gain in points with its standard error over dev splits."""
    cells = train_cells(sample)
    validated = [cross_validated(fits, cells.train_labels) for fits in cells.linear]
    scores = defaultdict(list)
    for draw in range(DEV_DRAWS):
        dev, rest = np.split(np.random.default_rng(draw).permutation(len(cells.labels)), [DEV_ROWS])
        for rule, probabilities in recommendations(cells, validated, dev).items():
            scores[rule].append(accuracy(probabilities[rest], cells.labels[rest]))
    (first, baseline), *others = scores.items()
    gains = {rule: 100 * (np.array(values) - baseline) for rule, values in others}
    texts = {rule: f"{gain.mean():+.2f} ± {gain.std(ddof=1) / DEV_DRAWS**0.5:.2f}" for rule, gain in gains.items()}
    return {"Corpus": sample.name, first: f"{np.mean(baseline):.3f}", **texts}


def main() -> None:
    rows = [measure(sample) for sample in SAMPLES]
    title = f"Accuracy of the recommended model, over {DEV_DRAWS} dev splits of {DEV_ROWS} rows"
    show(title, list(rows[0]), [list(row.values()) for row in rows])
