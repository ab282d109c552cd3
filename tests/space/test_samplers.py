import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.report.search_advice import search_advice
from compalign_ray.space import tpe
from compalign_ray.space.samplers import sobol
from compalign_ray.space.sampling import Distribution
from compalign_ray.store.records import Cell, EpochRecord, History, PlanRecord, Trial
from compalign_ray.store.snapshot import Snapshot
from tests.support import committed, run_here, tiny_space

DEFAULTS = ("search={}", "fixed={hidden: 8}", "grid={model: [ngram-linear, bilstm-max, sum-of-words], views: [A]}")


@given(st.integers(0, 2**31 - 1))
def test_sobol_puts_one_of_eight_points_in_each_eighth(seed):
    points = [sobol(seed, ["a", "b", "c"], {}, number) for number in range(1, 9)]
    for name in "abc":
        assert sorted(int(8 * point[name]) for point in points) == list(range(8))


@given(
    st.sampled_from(
        [
            ("uniform", (0.0, 0.5)),
            ("loguniform", (1e-4, 0.1)),
            ("loguniform", (4, 300)),
            ("randint", (1, 3)),
            ("choice", ("a", "b", "c")),
        ]
    ),
    st.floats(0, 0.999),
)
def test_a_values_quantile_gives_the_value_again(written, share):
    distribution = Distribution(*written)
    value = distribution.at(share)
    assert distribution.holds(value)
    assert distribution.at(distribution.quantile(value)) == value


def test_default_ranges_are_searched_from_the_defaults_but_not_where_the_space_sets_a_value():
    control, network, _ = tiny_space(*DEFAULTS, "sampler=sobol", "samples=5", "fixed.dropout=0.2").cells
    assert len(control.trials) == 1
    assert network.ranges.keys() == {"lr", "input_dropout"}
    assert (network.trials[0]["lr"], network.trials[0]["input_dropout"]) == (2e-3, 0.3)
    assert len({trial["lr"] for trial in network.trials}) == 5
    assert all(5e-4 <= trial["lr"] <= 8e-3 and trial["dropout"] == 0.2 for trial in network.trials)


def test_more_samples_keep_the_earlier_draws_and_random_takes_no_default_range():
    few, many = (tiny_space(*DEFAULTS, "sampler=sobol", f"samples={count}").cells[1] for count in (3, 9))
    assert many.trials[:3] == few.trials
    assert len(tiny_space(*DEFAULTS, "samples=3").cells[1].trials) == 1


def test_an_override_gives_its_cells_a_range_of_their_own():
    override = "overrides=[{where: {model: sum-of-words}, set: {lr: {uniform: [0.1, 0.2]}}}]"
    _, network, other = tiny_space(*DEFAULTS, "sampler=sobol", "samples=4", override).cells
    assert other.trials[0]["lr"] == 0.15  # its default lies outside
    assert all(0.1 <= trial["lr"] <= 0.2 for trial in other.trials)
    assert all(trial["lr"] < 0.1 for trial in network.trials)


def test_tpe_closes_in_on_an_optimum():
    ranges = {"lr": Distribution("loguniform", (1e-6, 1.0)), "kind": Distribution("choice", ("a", "b"))}
    trials = []
    for number in range(40):
        spread = {name: ranges[name].at(share) for name, share in sobol(0, list(ranges), {}, number + 1).items()}
        params = tpe.propose(number, ranges, trials) or spread
        trials.append(tpe.Observation(params, True, (params["kind"] == "b") - abs(math.log10(params["lr"]) + 2)))
    early, late = (sum(trial.score for trial in part) / len(part) for part in (trials[:8], trials[-16:]))
    assert late > early + 0.5


@pytest.mark.slow
def test_an_optuna_study_that_is_interrupted_keeps_its_choices_and_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(tpe, "STARTUP_TRIALS", 2)
    changes = (*DEFAULTS, "grid.model=[sum-of-words]", "asha.max_epochs=1", "samples=6")
    space = tiny_space(*changes, "sampler=optuna")
    (stopped,) = run_here(space, tmp_path, steps=4).plan.cells
    before = committed(tmp_path)
    snapshot = run_here(space, tmp_path)
    (cell,) = snapshot.plan.cells
    assert snapshot.complete and len(cell.trials) == 6
    assert cell.trials[: len(stopped.trials)] == stopped.trials
    assert before.items() <= committed(tmp_path).items()
    spread = tiny_space(*changes, "sampler=sobol").cells[0].trials
    assert [trial.params == params for trial, params in zip(cell.trials, spread, strict=True)] == [True] * 3 + [
        False
    ] * 3
    assert run_here(space, tmp_path).plan == snapshot.plan
    assert (
        run_here(tiny_space(*changes, "sampler=optuna", "samples=7"), tmp_path).plan.cells[0].trials[:6] == cell.trials
    )


def advice(name, written, scores):
    trials = [Trial(str(value), "m", {name: value, "preprocess": "plain"}, 0) for value in scores]
    plan = PlanRecord("s", [], [Cell("m", {}, trials, None, {name: written})], 1, [], 3, 0, 0, "accuracy", [], {}, [])
    epochs = {
        str(value): EpochRecord(1, {}, score, 1, False, 1, "", "", 0, 0, 0, "") for value, score in scores.items()
    }
    return " ".join(search_advice(Snapshot(plan, {key: History([epoch]) for key, epoch in epochs.items()})))


@pytest.mark.parametrize(
    ("name", "written", "scores", "expected"),
    [
        (
            "lr",
            {"loguniform": [1e-4, 1e-2]},
            {2e-4: 1, 1e-3: 2, 3e-3: 3, 9e-3: 4},
            "`lr: {loguniform: [0.0001, 0.03]}`",
        ),
        (
            "lr",
            {"loguniform": [3e-4, 1e-2]},
            {4e-4: 4, 1e-3: 2, 3e-3: 3, 9e-3: 1},
            "`lr: {loguniform: [0.0001, 0.01]}`",
        ),
        ("lr", {"loguniform": [1e-4, 1e-2]}, {2e-4: 1, 1e-3: 4, 3e-3: 3, 9e-3: 2}, ""),
        ("dropout", {"uniform": [0.0, 0.5]}, {0.01: 4, 0.2: 3, 0.3: 2, 0.4: 1}, ""),
        ("dropout", {"uniform": [0.0, 0.5]}, {0.01: 1, 0.2: 2, 0.3: 3, 0.49: 4}, "{uniform: [0, 0.9]}"),
        ("lr", {"loguniform": [1e-4, 1e-2]}, {1e-3: 2, 2e-3: 1}, "too few to judge"),
    ],
)
def test_edges_and_too_few_trials_are_named_with_their_fix(name, written, scores, expected):
    text = advice(name, written, scores)
    assert expected in text if expected else not text
