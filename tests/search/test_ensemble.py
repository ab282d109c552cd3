from dataclasses import replace

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.report.calibration import best_temperature
from compalign_ray.report.ranking import ranked_cells
from compalign_ray.search.selection import PRIOR_ROWS, cross_fitted_weights, greedy_weights, select
from compalign_ray.tasks.mixing import Mixing
from tests.support import committed, read_study, run_here, tiny_space

SPACE = (
    "task.limit={train: 300, dev: 150, test: 60}",
    "grid={model: [ngram-linear, linear-probe, bilstm-max], views: [A]}",
    "samples=1",
    "confirm={seeds: 2, ensemble: true}",
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("ensemble")
    return out, run_here(tiny_space(*SPACE), out)


def test_each_seed_is_the_weighted_mean_of_its_members_calibrated_probabilities(study):
    out, snapshot = study
    stored = read_study(out)

    def arrays(trial):
        return stored.trial(trial).predictions(snapshot.history(trial).test)

    cell = snapshot.plan.cells[-1]
    assert snapshot.complete and cell.name == "ensemble" and len(cell.trials[0].members) > 1
    for trial in snapshot.confirmations(cell):
        expected = 0
        for member in snapshot.members(trial):
            of_member = arrays(member)
            temperature = best_temperature(Mixing(), of_member["dev/label"], of_member["dev/probabilities"])
            powers = of_member["probabilities"].astype(float) ** (1 / temperature)
            expected += trial.members[member.cell] * powers / powers.sum(1, keepdims=True)
        np.testing.assert_allclose(arrays(trial)["probabilities"], expected, atol=1e-5)
        assert snapshot.history(trial).test.score == np.mean(expected.argmax(1) == arrays(trial)["label"])


def test_it_is_compared_and_priced_with_a_shared_view_counted_once(study):
    out, snapshot = study
    rows = {row["cell"]: row for row in api.read(out).summary.to_pylist()}
    assert rows["ensemble"]["reference"] == "ngram-linear" and rows["ensemble"]["delta"] is not None
    trial = snapshot.confirmations(snapshot.plan.cells[-1])[0]
    members = [snapshot.history(member).test for member in snapshot.members(trial)]
    views = [member.costs["view A"][0] for member in members if "view A" in member.costs]
    assert snapshot.history(trial).test.model_bytes == sum(record.model_bytes for record in members) - sum(views[1:])
    assert rows["ensemble"]["predict_ms"] > 0


def test_its_export_repeats_its_test_score(study, tmp_path):
    out, _ = study
    api.export(out, tmp_path)
    model = api.load_model(tmp_path)
    test = load_corpus(tiny_space(*SPACE).space.task, 0, SILENT).splits["test"]
    labels = model.predict(test["text"]).labels
    assert np.mean(np.array(labels) == test["label"].to_pylist()) == model.description["test_score"]
    with pytest.raises(InputError, match="holds an ensemble"):
        api.TextClassifier(tmp_path)


def test_running_it_again_changes_nothing(study):
    out, snapshot = study
    before = committed(out)
    assert run_here(tiny_space(*SPACE), out).plan == snapshot.plan
    assert committed(out) == before


@pytest.mark.slow
def test_an_ensemble_of_one_cell_is_not_recommended_over_it(tmp_path):
    untrained = "overrides=[{where: {model: bilstm-max}, set: {lr: 1e-9}}]"
    space = tiny_space(
        *SPACE, "grid={model: [bilstm-max, linear-probe], views: [A+B+C]}", untrained, "task.limit.train=2000"
    )
    snapshot = run_here(space, tmp_path)
    assert snapshot.plan.cells[-1].trials[0].members == {"linear-probe A+B+C": 1}
    assert [cell.name for cell in ranked_cells(snapshot)] == ["linear-probe A+B+C", "ensemble", "bilstm-max A+B+C"]
    assert "rules out" not in (tmp_path / "report.html").read_text()  # with two seeds, nothing was compared with it


def test_selection_finds_the_mixture_that_made_the_labels_and_leaves_out_noise():
    rng = np.random.default_rng(0)
    members = rng.dirichlet([0.2] * 4, (3, 6000))
    labels = rng.multinomial(1, 0.7 * members[0] + 0.3 * members[1]).argmax(1)
    evidence = np.array([[Mixing().evidence(labels, member)] for member in members])
    np.testing.assert_allclose(greedy_weights(Mixing(), evidence), [0.7, 0.3, 0], atol=0.04)


def test_the_weights_start_from_those_that_were_chosen_out_of_fold():
    rng = np.random.default_rng(0)
    dev = rng.uniform(0.2, 0.8, (3, 1, 19))
    dev[2] = 0.9  # which is no clear lead on so few rows
    out_of_fold = {0: np.full((1, 500), 0.5), 1: np.full((1, 500), 0.6)}
    share = PRIOR_ROWS / (PRIOR_ROWS + 19)
    np.testing.assert_allclose(select(Mixing(), dev, out_of_fold).weights, [0, share, 1 - share])


@pytest.mark.parametrize(("lead", "members"), [(0.01, 2), (0.2, 1)])
def test_one_cell_replaces_the_mixture_only_if_it_is_clearly_better(lead, members):
    dev = np.random.default_rng(0).uniform(0.3, 0.7, (2, 1, 100))
    dev[1] += lead
    selection = select(Mixing(), dev, {0: np.full((1, 500), 0.5)})
    assert np.count_nonzero(selection.weights) == members and selection.weights[1] > 0


def test_it_is_recommended_though_a_cell_has_a_better_dev_score(study):
    out, snapshot = study
    histories = dict(snapshot.histories)
    for trial in snapshot.confirmations(snapshot.cells["ngram-linear"]):
        history = histories[trial.id]
        histories[trial.id] = replace(history, epochs=[replace(history.best, dev_score=1.0)])
    assert [cell.name for cell in ranked_cells(replace(snapshot, histories=histories))[:2]] == [
        "ensemble",
        "ngram-linear",
    ]
    assert api.read(out).verdict[0].startswith("The recommended cell is ensemble, which no single cell clearly beats")


def test_cross_fitting_removes_the_gain_of_selecting_among_noise():
    evidence = np.random.default_rng(0).beta(8, 8, (200, 1, 30))
    fitted = np.einsum("m,mse->se", greedy_weights(Mixing(), evidence), evidence)
    held_out = np.einsum("me,mse->se", cross_fitted_weights(Mixing(), evidence), evidence)
    assert fitted.mean() > 0.55
    assert held_out.mean() == pytest.approx(0.5, abs=0.04)


def test_a_temperature_is_recovered():
    rng = np.random.default_rng(0)
    true = rng.dirichlet([1] * 5, 20_000)
    labels = rng.multinomial(1, true).argmax(1)
    assert best_temperature(Mixing(), labels, true**3 / (true**3).sum(1, keepdims=True)) == pytest.approx(3, rel=0.05)


def test_it_needs_confirm_runs():
    with pytest.raises(InputError, match=r"confirm\.ensemble: .*confirm\.seeds"):
        tiny_space("confirm={seeds: 0, ensemble: true}")
