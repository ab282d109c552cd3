"""How a budget is shared out, over simulated machines, loads and wrong estimates."""

import math
import random

import pytest

from compalign_ray.preparation.encoding_pace import EncodingPace
from compalign_ray.search.allotment import contenders
from compalign_ray.search.forecast import Job, Workload
from tests.search.simulated_machine import EPOCHS, SEEDS, Machine, Model

CONTROL = Model("ngram-linear", 3)
BUDGET = 600


def any_machine(seed):
    """Networks that take 8 to 120 idle seconds for a run, are timed up to three times off, and meet any load."""
    draw = random.Random(seed)

    def between(low, high):
        return math.exp(draw.uniform(math.log(low), math.log(high)))

    names = draw.choices(["cnn", "bilstm-max", "fine-tune"], k=draw.randint(1, 5))
    models = [Model(name, between(2, 30), draw.uniform(0.7, 0.9), between(1 / 3, 3)) for name in names]
    loads = [(0, draw.choice([1, 4])), (draw.uniform(0.1, 0.8), draw.choice([1, 2, 4]))]
    shape = {"slots": draw.choice([1, 2, 2, 4]), "pack": draw.choice([1, 1, 1, 4])}
    return Machine([CONTROL, *models], BUDGET, loads=loads, seed=seed, **shape)


def outcome(study):
    """Return each cell's counts of trials and of seeds."""
    return {cell.name: (len(cell.trials), len(study.confirmations(cell))) for cell in study.plan.cells}


@pytest.mark.slow
def test_any_run_keeps_its_budget_and_uses_it():
    for seed in range(20):
        machine = any_machine(seed)
        study = machine.run()
        assert study.complete, seed
        assert machine.now <= 1.05 * BUDGET, seed
        # Time may be left only if no network could have been trained and confirmed in it, even at its timed price.
        dearest_guess = {name: max(model.error, 1) for name, model in machine.models.items()}
        prices = [
            model.epoch_seconds * (1 if name in study.cells else dearest_guess[name])
            for name, model in machine.models.items()
            if model is not CONTROL
        ]
        assert BUDGET - machine.now <= max(0.1 * BUDGET, 1.3 * machine.load() * (EPOCHS * min(prices) + 2)), seed


@pytest.mark.parametrize("pack", [1, 4])
@pytest.mark.parametrize("load", [1, 4])
def test_a_steady_machine_uses_its_budget_and_confirms_every_cell_fully(load, pack):
    models = [CONTROL, Model("cnn", 6 / load), Model("bilstm-max", 12 / load)]
    machine = Machine(models, BUDGET, pack=pack, loads=[(0, load)])
    counts = outcome(machine.run())
    assert 0.9 * BUDGET <= machine.now <= BUDGET
    assert [seeds for _, seeds in counts.values()] == [1, SEEDS, SEEDS]


def test_a_short_budget_goes_to_the_cell_that_is_likely_to_win():
    models = [CONTROL, Model("cnn", 25, score=0.7), Model("bilstm-max", 25, score=0.7), Model("fine-tune", 45, 0.9)]
    study = Machine(models, BUDGET, slots=1).run()
    assert outcome(study) == {"ngram-linear 0": (1, 1), "fine-tune 3": (1, 3)}
    assert list(study.plan.left_out) == ["cnn 1", "bilstm-max 2"]
    assert outcome(Machine(models, BUDGET / 2, slots=1).run())["fine-tune 3"] == (1, 1)


def test_the_students_time_is_taken_from_tuning_and_not_from_the_cell_that_is_likely_to_win():
    machine = Machine([CONTROL, Model("cnn", 6), Model("bilstm-max", 12)], BUDGET, reserved=0.18 * BUDGET)
    assert [seeds for _, seeds in outcome(machine.run()).values()] == [1, SEEDS, SEEDS]
    assert 0.72 * BUDGET <= machine.now <= 0.83 * BUDGET
    models = [CONTROL, Model("cnn", 25, score=0.7), Model("fine-tune", 45, 0.9)]
    assert outcome(Machine(models, BUDGET, slots=1, reserved=0.18 * BUDGET).run())["fine-tune 2"] == (1, SEEDS)


def test_time_that_is_too_short_for_a_round_goes_to_a_cell_that_could_win():
    models = [CONTROL, Model("cnn", 3, score=0.6), Model("bilstm-max", 3, score=0.9), Model("cnn", 30, score=0.6)]
    counts = outcome(Machine(models, BUDGET, slots=1).run())
    assert counts["cnn 3"] == (1, 3)
    assert counts["bilstm-max 2"][0] > counts["cnn 1"][0] + 2


def test_a_cell_that_did_not_fit_starts_once_the_load_has_gone():
    models = [CONTROL, Model("cnn", 1), Model("bilstm-max", 40)]
    assert "bilstm-max 2" not in outcome(Machine(models, BUDGET, loads=[(0, 4)]).run())
    assert "bilstm-max 2" in outcome(Machine(models, BUDGET, loads=[(0, 4), (0.2, 1)]).run())


def test_a_late_load_costs_trials_before_it_costs_cells():
    machine = Machine([CONTROL, Model("cnn", 5), Model("bilstm-max", 10)], BUDGET, loads=[(0, 1), (0.7, 4)])
    assert len(outcome(machine.run())) == 3
    assert machine.now <= 1.05 * BUDGET


def test_a_small_dev_split_or_few_trials_keep_a_cell_in_the_race():
    scores = {"behind": 0.85, "new": None, "best": 0.9}
    assert contenders(scores, dict.fromkeys(scores, 10), 100) == ["best", "behind", "new"]
    assert contenders(scores, dict.fromkeys(scores, 1), 1000) == ["best", "behind", "new"]
    assert contenders(scores, dict.fromkeys(scores, 10), 1000) == ["best", "new"]


def test_confirmations_wait_for_their_cells_search():
    queued, later = [Job("a", 10), Job("b", 2)], {"a": [10, 10, 10], "b": [2, 2, 2]}
    assert Workload(2, queued, later).seconds() == 30
    assert Workload(64, queued, later).seconds() == 20
    assert Workload(64, [Job("a", 10, is_awaited=False)], later).seconds() == 10


@pytest.mark.parametrize("workers", [1, 2, 8])
def test_the_first_shard_already_prices_the_encoding(workers):
    """However long the workers took to start. An encoder that has not begun is priced by its size."""
    pace = EncodingPace([("small", 1, 100)] * 17 + [("large", 3, 100)] * 8)
    for _ in range(workers + (workers > 1)):
        pace.start_job()
    pace.end_job("small", 100, 5.0)
    assert pace.seconds_left("small") == pytest.approx(80 / workers)
    assert pace.all_seconds_left() == pytest.approx(200 / workers)
