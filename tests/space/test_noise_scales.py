"""A noise's scale as a parameter of its own."""

import pytest

from compalign_ray.errors import InputError
from compalign_ray.models.settings import number, setting
from compalign_ray.plugin import own_model
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.report.findings import NO_FINDINGS
from compalign_ray.report.tables import summary_table, trials_table
from tests.support import numbers, run_here, tiny_space
from tests.training.padded_cases import MaskedMean

ALIGNED = ("grid={model: [align-embed-separate], views: [A+B]}", "samples=1")
both_names = own_model(lambda width, **_: MaskedMean(width), noise=0.1, input_noise_scale=setting(-1.0, number(-5, 0)))


@pytest.fixture(scope="module")
def ids():
    prepared = prepare(tiny_space(*ALIGNED), SILENT)
    return lambda *changes: [
        trial.id
        for cell in make_plan(tiny_space(*ALIGNED, "fixed.lr=0.01", *changes), prepared).cells
        for trial in cell.trials
    ]


@pytest.mark.parametrize(
    ("inside", "apart"),
    [
        ("fixed.input_noise={kind: gumbel, scale: 2}", ["fixed.input_noise=gumbel", "fixed.input_noise_scale=2"]),
        ("grid.input_noise=[adversarial]", ["grid.input_noise=[adversarial]", "grid.input_noise_scale=[0.3]"]),
        ("fixed.noise={kind: gaussian, scale: 0.5}", ["search.noise_scale=[0.5]"]),
        ("fixed.noise=none", ["fixed.noise=none", "fixed.noise_scale=3"]),
        ("fixed.noise=gaussian", ["overrides=[{where: {views: B}, set: {noise_scale: 3}}]"]),
        (
            "grid.noise=[{kind: rayleigh, scale: 0.1, center: mean}]",
            ["grid.noise=[{kind: rayleigh, center: mean}]", "overrides=[{where: {}, set: {noise_scale: 0.1}}]"],
        ),
    ],
)
@pytest.mark.slow
def test_both_spellings_give_one_id(inside, apart, ids):
    assert ids(inside) == ids(*apart)


@pytest.mark.slow
def test_each_scale_is_a_cell_and_a_noise_without_one_is_not_repeated(ids):
    changes = ("grid.noise=[none, matched, gumbel]", "grid.noise_scale=[0.1, 1]", "confirm.reference={noise: none}")
    space = tiny_space(*ALIGNED, *changes)
    names = [cell.name.removeprefix("align-embed-separate A+B ") for cell in space.cells]
    assert names == ["noise=none", "matched", "gumbel noise_scale=0.1", "gumbel noise_scale=1"]
    assert {space.reference_of(cell) for cell in space.cells[1:]} == {space.cells[0].name}
    assert len(set(ids(*changes))) == 4


@pytest.mark.parametrize("scales", ["[0.1, 0.3, 1]", "{loguniform: [0.1, 1]}"])
def test_the_control_gets_as_many_trials_on_its_other_parameters(scales):
    changes = ("grid.input_noise=[none, gumbel]", f"search.input_noise_scale={scales}", "samples=3")
    control, noisy = tiny_space(*ALIGNED, *changes).cells
    assert len({trial["lr"] for trial in control.trials}) == len(noisy.trials)
    assert len({trial["input_noise_scale"] for trial in noisy.trials}) == 3
    assert not any("input_noise_scale" in trial for trial in control.trials)


def test_a_fusion_without_consensus_has_no_noise_scale():
    changes = ("grid={model: [cnn], fusion: [average, consensus-shared], noise_scale: [1, 2]}",)
    assert [cell.values.get("noise_scale") for cell in tiny_space(*changes).cells] == [None, 1, 2]


@pytest.mark.slow
def test_a_users_model_keeps_those_names_for_itself(ids):
    changes = (f"grid.model=['{__name__}:both_names']", "fixed.input_noise=gumbel", "grid.input_noise_scale=[-1, -2]")
    (trial,) = tiny_space(*ALIGNED, *changes).cells[1].trials
    assert (trial["noise"], trial["input_noise"]["scale"], trial["input_noise_scale"]) == (0.1, 0.3, -2)
    assert len(set(ids(*changes))) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["grid.noise=[gumbel, {kind: gaussian, variance: 2}]", "fixed.noise_scale=1"], r"noise\[1\].*twice.*variance"),
        (["fixed.input_noise={kind: gumbel, scale: 0.3}", "search.input_noise_scale=[1, 2]"], "given twice"),
        (["fixed.input_noise={kind: gumbel, scale: [1, 2]}"], "search its scale as `input_noise_scale`"),
        (["search.noise={kind: gumbel, scale: {uniform: [1, 2]}}"], "search its scale as `noise_scale`"),
        (["search.noise_scale={uniform: [0, 1]}"], "from 1e-06 to 1000"),
        (["fixed.noise_scales=1"], "Did you mean 'noise_scale'"),
    ],
)
def test_a_scale_in_the_wrong_place_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        tiny_space(*ALIGNED, *changes)


@pytest.mark.slow
def test_tpe_tunes_the_scales_and_the_winners_show_and_train_as_in_the_other_spelling(tmp_path):
    short = (*ALIGNED, "asha.max_epochs=1", "confirm.seeds=0", "fixed.lr=0.01", "fixed.input_noise=gumbel")
    search = "search={noise_scale: {loguniform: [0.1, 3]}, input_noise_scale: {uniform: [0.1, 1]}}"
    snapshot = run_here(tiny_space(*short, search, "sampler=optuna", "samples=10"), tmp_path / "a")
    (cell,) = snapshot.plan.cells
    winner = snapshot.winner(cell)
    (row,) = summary_table(snapshot, NO_FINDINGS).to_pylist()
    for name in ("noise_scale", "input_noise_scale"):
        assert len(set(trials_table(snapshot)[name].to_pylist())) == 10
        assert row[name] == winner.params[name]
        assert f"{name}={row[name]}" in cell.tuned_values(winner)
    noise = f"fixed.noise={{kind: gaussian, scale: {row['noise_scale']}}}"
    input_noise = f"fixed.input_noise={{kind: gumbel, scale: {row['input_noise_scale']}}}"
    again = numbers(run_here(tiny_space(*short, noise, input_noise), tmp_path / "b"))
    assert again == {winner.id: numbers(snapshot)[winner.id]}
