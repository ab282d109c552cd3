"""A user's own fusion and noise in the grid. They are those of `examples/`."""

import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.plugin import own_noise
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space
from tests.export.test_onnx import alone
from tests.search.own_files import forget
from tests.support import invoke, run_here, tiny_space

BOTH = ("grid={model: [cnn], views: [A+B], fusion: ['gated:entry']}", "fixed.input_noise=jitter:entry", "samples=1")


def edit(name, old, new):
    source = Path(name).read_text()
    assert old in source
    Path(name).write_text(source.replace(old, new))
    forget()


@pytest.fixture(autouse=True)
def folder(code_folder):
    return code_folder


def learner_of(*changes):
    space = tiny_space(*BOTH, *changes)
    return prepare(space, SILENT).variants["plain"].learner(space.cells[0].trials[0])


def test_their_parameters_are_searched_only_in_their_cells(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    cells = load_space(folder / "own-parts.yaml").cells
    assert [sorted(cell.ranges.keys() - {"lr"}) for cell in cells] == [
        [*fusion, *noise] for fusion in ([], ["fusion_size"]) for noise in ([], *[["input_noise_scale"]] * 2)
    ]
    assert cells[-1].name == "cnn fusion=gated:entry input_noise=jitter:entry"
    assert {len(cell.trials) for cell in cells} == {4}


@pytest.mark.slow
def test_the_model_reads_the_fused_words_and_only_training_reads_the_noise():
    learner = learner_of("fixed.fusion_size=5", "fixed.input_noise_scale=2", "fixed.dropout=0", "fixed.input_dropout=0")
    model = learner.model
    (batch,) = learner.task.batches("dev", None)
    projected = [dense(view) for dense, view in zip(model.fusion.module.maps, model.views(batch.texts), strict=True)]
    words = sum(each[:, :5] * each[:, 5:].sigmoid() for each in projected)
    assert_close(model.eval().predict(batch), model.head(model.composer(words, batch.texts).root))
    torch.manual_seed(0)
    noisy = words * (1 + 2 * torch.randn_like(words))
    torch.manual_seed(0)
    assert_close(model.train().predict(batch), model.head(model.composer(noisy, batch.texts).root))
    assert {*model.fusion.parameters()} < {*model.phases()[0].parameters}


@pytest.mark.slow
def test_an_edit_or_a_revision_gives_new_ids_to_the_trials_that_use_the_code():
    grid = ("grid.fusion=[average, 'gated:entry']", "grid.input_noise=[none, 'jitter:entry']")
    prepared = prepare(tiny_space(*BOTH), SILENT)

    def ids():
        return [cell.trials[0].id for cell in make_plan(tiny_space(*BOTH, *grid), prepared).cells]

    def changed_by(*change):
        before = ids()
        edit(*change)
        return [place for place, (old, new) in enumerate(zip(before, ids(), strict=True)) if old != new]

    assert changed_by("gated.py", "gates the other half", "is a gate") == []
    assert changed_by("gated.py", "return sum", "return 2 * sum") == [2, 3]
    assert changed_by("jitter.py", "1 + scale", "1 - scale") == [1, 3]
    edit("jitter.py", "scale=0.3", "scale=0.3, revision=int(open('revision').read())")
    Path("revision").write_text("1")
    assert changed_by("revision", "1", "2") == [1, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("grid.fusion=['jitter:entry']", r"grid.fusion: `entry` in jitter is not a fusion. .*own_fusion"),
        ("fixed.input_noise=gated:entry", r"fixed.input_noise: `entry` in gated is not a noise. .*own_noise"),
        ("overrides=[{where: {}, set: {input_noise: 'absent:entry'}}]", "Importing absent failed"),
        ("fixed.input_noise={kind: 'jitter:entry', scale: 1}", "as the parameter `input_noise_scale`"),
        ("fixed.noise=jitter:entry", "Name it as `input_noise`"),
        ("fixed.fusion_size=wide", "like its default, 64"),
        ("fixed.fusion_sise=3", "Did you mean 'fusion_size'"),
    ],
)
def test_a_space_that_misnames_them_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        tiny_space(*BOTH, change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("gated.py", "return sum", "return list"), "GatedSum.forward gave a list for 7 words"),
        (("gated.py", "project(view))", "project(view)).T"), r"gave the shape \[64, 7\]"),
        (("gated.py", "project(view))", "project(view)).softmax(0)"), "would depend on its batch"),
        (("jitter.py", "return vectors * ", "return vectors[0] @ vectors.T @ "), "jitter:entry gave the shape"),
    ],
)
@pytest.mark.slow
def test_a_wrong_result_is_named(change, message):
    edit(*change)
    with pytest.raises(TypeError, match=message):
        learner_of().advance(1)


def test_a_module_is_no_noise():
    with pytest.raises(TypeError, match="takes a function"):
        own_noise(torch.nn.Dropout)


@pytest.mark.parametrize(
    "change",
    [
        ("gated.py", "entry =", "GatedSum.capturable = False\nentry ="),
        ("jitter.py", "scale=0.3", "scale=0.3, capturable=False"),
    ],
)
@pytest.mark.slow
def test_either_can_opt_out_of_graphs(change):
    assert learner_of().model.capturable
    edit(*change)
    assert not learner_of().model.capturable


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [0, 1])
def test_an_export_needs_the_fusion_and_only_a_refit_needs_the_noise(seeds, folder, monkeypatch):
    def start_afresh():
        forget()
        sys.path[:] = [entry for entry in sys.path if entry != str(folder)]

    run_here(tiny_space(*BOTH, "asha.max_epochs=1", f"confirm.seeds={seeds}"), "out")
    monkeypatch.chdir(folder.parent)
    start_afresh()
    api.export(folder / "out", "refitted")
    (folder / "jitter.py").unlink()
    start_afresh()
    assert "jitter:entry cannot be imported" in invoke("export", folder / "out", "model", "--refit", code=2).stderr
    api.export(folder / "out", "model")
    for name in ("refitted", "model"):
        start_afresh()
        model = api.load_model(name)
        assert model.predict(["good1"]).probabilities.shape == (1, 2)
        assert ("refit" in model.description) == (name == "refitted")
    edit(folder / "gated.py", "return sum", "return -sum")
    assert "gated:entry has changed since" in invoke("predict", "model", input="good1").stderr
    (folder / "gated.py").unlink()
    start_afresh()
    assert "needs the code of gated:entry" in invoke("predict", "model", input="good1", code=2).stderr


@pytest.mark.slow
def test_an_onnx_export_needs_neither_file(folder):
    run_here(tiny_space(*BOTH, "asha.max_epochs=1"), "out")
    api.export("out", "model", format="onnx", refit=False)
    expected = api.load_model("model").predict(["good1"]).labels
    for name in ("gated.py", "jitter.py"):
        (folder / name).unlink()
    assert alone(folder / "model", stdin=b"good1\n").splitlines()[1].split(",")[1:2] == expected
