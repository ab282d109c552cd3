import numpy as np
import pytest

from compalign_ray.section import SpaceFault
from compalign_ray.space.expansion import expand
from compalign_ray.space.samplers import random
from compalign_ray.space.sampling import Distribution
from compalign_ray.space.schema import Space

MODELS = ["lstm-classify", "align-embed-shared"]
LR = {"loguniform": [1e-4, 1e-2]}


def expanded(format="imdb", **keys):
    return expand(Space(task={"format": format}, embeddings={"F": {"learn": 4}, "G": {"learn": 4}}, **keys))


def test_a_parameter_that_a_model_does_not_declare_makes_no_cell():
    cells = expanded(grid={"model": MODELS, "noise": ["none", {"kind": "gumbel", "scale": 0.1}]}).cells
    assert [cell.name for cell in cells] == [
        "lstm-classify",
        "align-embed-shared noise=none",
        "align-embed-shared gumbel(scale=0.1)",
    ]
    assert "noise" not in cells[0].trials[0]
    assert cells[0].trials[0]["views"] == "F+G"


def test_a_parameter_without_effect_makes_no_cell():
    cells = expanded(grid={"window": ["none", 50], "vote": ["mean", "majority"]}, fixed={"model": MODELS[0]}).cells
    assert [cell.name for cell in cells] == ["window=none", "window=50 vote=mean", "window=50 vote=majority"]
    pairs = expanded("snli", grid={"model": MODELS[:1]}, fixed={"window": 40})
    assert pairs.notes == ["No trial of this space uses window."]


def test_a_cell_that_ignores_a_crossed_parameter_draws_more():
    result = expanded(grid={"model": MODELS}, search={"latent": [8, 16, 32], "lr": LR}, samples=2)
    assert [len(cell.trials) for cell in result.cells] == [6, 6]
    assert len({trial["lr"] for trial in result.cells[0].trials}) == 6
    assert not result.notes


def test_with_nothing_to_draw_the_imbalance_is_named():
    result = expanded(grid={"model": MODELS}, search={"latent": [8, 16, 32]})
    assert [len(cell.trials) for cell in result.cells] == [1, 3]
    assert "1 to 3 trials" in result.notes[0]


def test_more_cells_and_samples_leave_the_other_draws_alone():
    small = expanded(grid={"model": MODELS[1:]}, search={"lr": LR}, samples=2).cells
    large = expanded(grid={"model": MODELS, "views": ["G", "F+G"]}, search={"lr": LR}, samples=5).cells
    assert large[3].trials[:2] == small[0].trials


def test_the_default_reference_is_the_first_of_a_key_that_varies():
    result = expanded(grid={"model": MODELS[:1], "noise": ["gaussian", "none"], "views": ["F", "G"]})
    assert [result.reference_of(cell) for cell in result.cells] == [None, "lstm-classify F"]


def test_exclude_picks_cells_by_the_keys_that_they_have():
    grid = {"model": MODELS, "views": ["G", "F+G"], "consensus_rate": [0, 1], "noise": ["none", "gumbel"]}
    exclude = [{"model": MODELS[1], "views": "G"}, {"consensus_rate": 0, "noise": ["gumbel"]}]
    assert [cell.name for cell in expanded(grid=grid, exclude=exclude).cells] == [
        "lstm-classify G",
        "lstm-classify F+G",
        "align-embed-shared F+G consensus_rate=0 noise=none",
        "align-embed-shared F+G consensus_rate=1 noise=none",
        "align-embed-shared F+G consensus_rate=1 gumbel(variance=2)",
    ]
    for where, message in [({"model": MODELS}, "leaves no cell"), ({"lr": 0.1}, "picked by the keys of `grid`")]:
        with pytest.raises(SpaceFault, match=message):
            expanded(grid=grid, exclude=[where])


def test_an_override_reaches_only_its_cells():
    override = {"where": {"model": MODELS[1], "views": "G+F"}, "set": {"hidden": 7, "lr": 0.5}}
    result = expanded(grid={"model": MODELS, "views": ["F", "F+G"]}, search={"lr": LR}, overrides=[override])
    assert [(c.trials[0]["hidden"], c.trials[0]["lr"] == 0.5) for c in result.cells] == [(128, False)] * 3 + [(7, True)]


@pytest.mark.parametrize(
    ("kind", "values", "median"),
    [("uniform", (2.0, 4.0), 3), ("loguniform", (1e-4, 1.0), 1e-2), ("randint", (1, 3), 2)],
)
def test_distributions_keep_their_bounds_and_their_middle(kind, values, median):
    draws = [Distribution(kind, values).at(random(0, ["name"], {}, number)["name"]) for number in range(4000)]
    assert values[0] <= min(draws) < max(draws) <= values[1]
    assert np.median(draws) == pytest.approx(median, rel=0.2)
    assert kind != "randint" or set(draws) == {1, 2, 3}
