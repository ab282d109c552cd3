"""A user's own module in the grid."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from compalign_ray import api
from compalign_ray.models.composers import padded
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import TrialIds
from compalign_ray.progress import SILENT
from compalign_ray.training.trainer import Trainer
from tests.search.own_files import forget
from tests.support import TINY, Notes, committed, invoke, numbers, read_study, run_arguments, run_here, tiny_space

pytestmark = pytest.mark.slow

MODULE = """
from torch import nn
from compalign_ray.plugin import own_model
from beside import SCALE

class Mean(nn.Module):
    def __init__(self, width, window, trees):
        super().__init__()
        self.dense = nn.Linear(width, window)

    def forward(self, vectors, mask):
        return SCALE * self.dense(vectors.sum(1) / mask.sum(1, keepdim=True))

entry = own_model(Mean, window=2, trees="oak")
"""
ONE = ("grid={model: ['mine:entry']}", "samples=1", "asha.max_epochs=1", "confirm.seeds=0")


@pytest.fixture(autouse=True)
def folder(code_folder):
    (code_folder / "mine.py").write_text(MODULE)
    (code_folder / "beside.py").write_text("SCALE = 1")
    return code_folder


def learner_of(*changes):
    space = tiny_space(*ONE, *changes)
    return prepare(space, SILENT).variants["plain"].learner(space.cells[0].trials[0])


def test_its_window_and_trees_are_its_own():
    learner = learner_of("fixed.window=3", "fixed.trees=elm")
    assert learner.model.composer.width == 3
    assert len(learner.task.items["train"].owners) == 160


def test_padding_changes_no_prediction(monkeypatch):
    learner = learner_of()
    (batch,) = learner.task.batches("dev", None)
    words = learner.model.fusion(learner.model.views(batch.texts))
    means = [words[part].mean(0) for part in np.split(batch.texts.index, batch.texts.bounds[1:-1])]
    expected = learner.model.head.dense(learner.model.composer.module.dense(torch.stack(means)))
    torch.testing.assert_close(learner.model.eval().predict(batch), expected)
    monkeypatch.setattr(padded, "SCORING_PLACES", 50)
    with torch.no_grad():
        torch.testing.assert_close(learner.model.predict(batch), expected)


def test_a_value_of_the_wrong_type_and_a_result_of_the_wrong_shape_are_named(folder):
    assert "like its default, 2" in invoke(*run_arguments("out", *ONE, "fixed.window=wide"), code=2).stderr
    forget()
    (folder / "mine.py").write_text(MODULE.replace("vectors.sum(1) / mask.sum(1, keepdim=True)", "vectors"))
    stderr = invoke(*run_arguments("out", *ONE), "--in-process", code=1).stderr
    assert "Mean.forward gave the shape [2, 64, 2]" in stderr


def test_an_edit_to_its_code_runs_it_again_and_a_comment_does_not(folder):
    def ids_after(source):
        forget()
        (folder / "beside.py").write_text(source)
        notes = Notes()
        snapshot = run_here(tiny_space(*ONE), "out", reporter=notes)
        return snapshot.trials()[0].id, "The code of mine:entry has changed" in str(notes.notes)

    first, _ = ids_after("SCALE = 1")
    assert ids_after("SCALE = 1  # as it was") == (first, False)
    edited, noted = ids_after("SCALE = 2")
    assert noted
    assert edited != first
    assert ids_after("SCALE = 1") == (first, True)
    assert len(committed("out")) == 2


def test_the_trainers_revision_is_part_of_an_id(monkeypatch):
    before = run_here(tiny_space(*ONE), "out").trials()
    monkeypatch.setattr(Trainer, "revision", 2)
    (after,) = run_here(tiny_space(*ONE), "out").trials()
    assert after.id != before[0].id
    assert replace(after, id=before[0].id) == before[0]


def test_a_parameters_revision_is_part_of_the_ids_of_the_trials_that_set_it():
    space = tiny_space("grid={model: [bilstm-max], views: [A], clip: [none, 1]}", "samples=1")
    ids = TrialIds(space, prepare(space, SILENT))
    before = [ids.trial(cell, cell.trials[0]).id for cell in space.cells]
    declared = ids.parameters("bilstm-max")
    declared["clip"] = replace(declared["clip"], revision=99)
    after = [ids.trial(cell, cell.trials[0]).id for cell in space.cells]
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False]


def test_it_exports_and_predicts_from_another_folder(folder, monkeypatch):
    run_here(tiny_space(*ONE), "out")
    monkeypatch.chdir(folder.parent)
    for work in (lambda: api.export(folder / "out", "model"), lambda: api.load_model("model").predict(["good1"])):
        forget()
        sys.path.remove(str(folder))
        result = work()
    assert result.probabilities.shape == (1, 2)


def test_predict_warns_of_code_that_was_edited_after_the_export(folder):
    run_here(tiny_space(*ONE), "out")
    api.export("out", "model")
    assert not invoke("predict", "model", input="good1").stderr
    (folder / "beside.py").write_text("SCALE = -1")
    assert "mine:entry has changed since" in invoke("predict", "model", input="good1").stderr
    with pytest.warns(UserWarning, match="mine:entry has changed since"):
        api.load_model("model")


def test_a_description_cannot_point_at_code_in_its_own_folder(folder):
    run_here(tiny_space(*ONE), "out")
    api.export("out", "model")
    (folder / "model/inside.py").write_text("open('ran', 'w')")
    description = json.loads((folder / "model/model.json").read_text())
    description["own_code"] = {"inside:entry": {"folder": "model", "digest": ""}}
    description["params"]["model"] = "inside:entry"
    (folder / "model/model.json").write_text(json.dumps(description))
    assert "needs the code of inside:entry" in invoke("predict", "model", input="good1", code=2).stderr
    assert not (folder / "ran").exists()


def test_a_debugger_reaches_it_and_quitting_stops_the_run(folder):
    (folder / "mine.py").write_text(
        MODULE.replace("        return SCALE", "        breakpoint()\n        return SCALE")
    )
    command = [sys.executable, "-m", "compalign_ray", *run_arguments("out", *ONE), "--in-process"]
    result = subprocess.run(command, input="p mask.dtype\nq\n", capture_output=True, text=True)
    assert "(Pdb) torch.bool" in result.stdout
    assert result.returncode == 130
    assert "--in-process" in result.stderr


def test_ray_gets_the_file_beside_it_and_gives_the_numbers_of_this_process(folder, tmp_path, ray_cpus):
    """The space lies beside the model, and the run starts elsewhere."""
    ray_cpus(1)
    demo = Path(api.__file__).parent / "search_spaces/demo.yaml"
    (folder / "space.yaml").write_text(demo.read_text())
    changes = [*TINY, "grid.model=['mine:entry', align-embed-separate]"]
    changes += ["fixed.fusion=gated:entry", "fixed.input_noise=jitter:entry"]
    code = f"from compalign_ray import api; assert api.run('code/space.yaml', 'ray', changes={changes}).complete"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert api.run("space.yaml", "here", changes=changes, in_process=True).complete
    assert numbers(read_study(tmp_path / "ray").snapshot()) == numbers(read_study("here").snapshot())
