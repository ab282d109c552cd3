"""What the migration makes of the pinned releases' records, and what becomes of trials that cannot be resumed."""

import json
from pathlib import Path

import pytest

from compalign_ray import api
from compalign_ray.errors import InputError, StoreError
from compalign_ray.inference.folder import read_description
from compalign_ray.space.loading import load_space
from compalign_ray.space.stored import stored_space
from tests.releases.pinned import FIXTURES, unpacked
from tests.support import Notes, invoke, read_study, run_here


@pytest.fixture(params=["v1", "v2"])
def release(request, tmp_path):
    with unpacked(FIXTURES / request.param, tmp_path):
        yield request.param


def test_a_study_keeps_the_rules_and_the_precision_of_its_release(release):
    description = read_study("studies/words").description()
    assert description["precision"] == "float32"
    assert description["space"]["task"]["rules"] == {
        "splitting": "exact-copies",
        "rare_classes": "kept",
        "unicode": "as-given",
        "annotations": "first",
        "json_keys": "as-given",
        "label_vectors": "as-lists",
        "class_numbers": "as-given" if release == "v1" else "named",
        "defaults": "general",
    }


@pytest.mark.slow
def test_a_study_with_a_row_more_is_still_the_same_task(release):
    with open("inputs/train.csv", "a") as file:
        file.write(Path("inputs/train.csv").read_text().splitlines()[1] + "\n")
    notes = Notes()
    assert run_here(load_space("words.yaml", ["confirm.seeds=0"]), "studies/words", reporter=notes).complete
    assert "The content of train" in str(notes.notes)


def test_a_study_whose_description_lacks_its_space_is_damaged(release):
    path = Path("studies/words/study.json")
    path.write_text(json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "space"}))
    with pytest.raises(StoreError, match=r"study\.json is damaged \(it lacks a key"):
        api.read("studies/words")


@pytest.mark.parametrize("family", ["entities", "relatedness", "dependencies"])
def test_a_model_that_is_saved_again_needs_no_migration(release, family):
    load = api.load_parser if family == "dependencies" else api.load_model
    model = load(f"models/{family}")
    model.save("again")
    stored = json.loads(Path("again/model.json").read_text())
    assert all(stored["files"].values())
    assert stored["files"].keys() == read_description(f"models/{family}")["files"].keys()
    assert load("again").kind is model.kind


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is no longer there")
def test_a_retired_model_is_not_trained_and_the_message_says_what_to_write(release):
    for command in (["tfidf.yaml", "--out", "new"], ["studies/tfidf"]):
        assert "Write ngram-linear in its place" in " ".join(invoke("run", *command, code=2).stderr.split())
    with pytest.raises(InputError, match="Export it without --refit"):
        api.export("studies/tfidf", "refitted", refit=True)
    changed = stored_space("studies/tfidf", ["grid.model=[ngram-linear]"], Notes())
    assert [cell.name for cell in run_here(changed, "studies/tfidf").plan.cells] == ["ngram-linear"]
    api.export("studies/tfidf/earlier/1", "again")
    assert api.load_model("again").params["model"] == "tfidf-linear"


@pytest.mark.slow
def test_an_own_model_is_trained_again_once_to_the_same_curve_and_the_run_says_so(release):
    def search_losses(snapshot):
        return [record.dev_loss for record in snapshot.history(snapshot.plan.cells[0].trials[0]).epochs]

    released = search_losses(read_study("studies/own").snapshot())
    for is_first in (True, False):
        notes = Notes()
        snapshot = run_here(load_space("own.yaml"), "studies/own", reporter=notes)
        assert ("such as cnn:entry. The stored ones leave the tables" in str(notes.notes)) == is_first
        assert search_losses(snapshot) == pytest.approx(released, rel=1e-3)
