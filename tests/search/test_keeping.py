"""A study loses no result: to a change of effort, to a refused or failed run, or to another task."""

import hashlib
import shutil
from pathlib import Path

import pytest
import yaml

from compalign_ray import api
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.inputs.demo import generate
from compalign_ray.report import page
from compalign_ray.search.in_process import InProcess
from compalign_ray.space.loading import load_space
from compalign_ray.store.disk import DRAFT
from compalign_ray.store.location import open_files
from compalign_ray.store.opening import open_study
from compalign_ray.store.trial_files import DamagedTrial
from tests.releases.pinned import FIXTURES, unpacked
from tests.search.test_budget import Simulated
from tests.support import Notes, invoke, run_arguments, run_here

SPACE = {
    "task": {"format": "table", "train": "train.csv", "test": "test.csv"},
    "embeddings": {"A": {"learn": 4}},
    "grid": {"model": ["ngram-linear", "sum-of-words"]},
    "sampler": "sobol",
    "asha": {"max_epochs": 1},
    "confirm": {"seeds": 1, "ensemble": True},
}
FOLDED = ("task.test=null", "task.folds=2")
LINES = generate("train.csv").read_text().splitlines(keepends=True)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def write_rows(name, start, stop):
    Path(name).write_text("".join([LINES[0], *LINES[1 + start : 1 + stop]]))


class Project:
    """A space and its data in the working directory, and a study of them under a simulated clock."""

    def __init__(self, patch, out, always=()):
        self.out = out
        self.always = always
        self.clock = Simulated(patch, out)
        self.notes = []
        write_rows("train.csv", 0, 60)
        write_rows("test.csv", 60, 80)
        Path("space.yaml").write_text(yaml.safe_dump(SPACE))

    def run(self, *changes, **options):
        start, reporter = self.clock.now, Notes()
        self.notes = reporter.notes
        space = load_space("space.yaml", [*self.always, *changes])
        return run_here(space, self.out, elapsed=lambda: self.clock.now - start, reporter=reporter, **options)

    def content(self):
        """Return a hash of every file in the study, but for the trials, what is derived from them, and the lease."""
        files = open_files(self.out)
        keys = (key for name in files.names("") for key in files.walk(name))
        return {
            key: hashlib.sha256(files.read(key)).digest()
            for key in keys
            if DRAFT not in key and not {"trials", "tensorboard", "index.json", "lease", ".lock"} & set(key.split("/"))
        }


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(page, "render", lambda study, snapshot, findings: str(len(snapshot.trials())))


@pytest.fixture
def project(monkeypatch):
    return Project(monkeypatch, str(Path("studies/mine").absolute()))


@pytest.fixture(params=["disk", "folds on S3"])
def anywhere(request, monkeypatch):
    if request.param == "disk":
        return request.getfixturevalue("project")
    return Project(monkeypatch, f"{request.getfixturevalue('bucket')}/mine", FOLDED)


def searched(snapshot):
    return {trial.id for cell in snapshot.plan.cells if cell.name != "ensemble" for trial in cell.trials}


def scores(out, **options):
    return api.read(out, **options).summary.select(["cell", "trials", "dev_score", "test_mean"]).to_pylist()


def trained(rows):
    """Leave out the ensemble, which a run makes again if the way to choose its members has changed."""
    return [row for row in rows if row["cell"] != "ensemble"]


def test_no_change_of_budget_samples_or_sampler_drops_a_trial(anywhere):
    first = anywhere.run("budget=160")
    results, spent = scores(anywhere.out), anywhere.clock.now
    assert len(searched(first)) > 6
    efforts = (["sampler=random"], ["budget=160"], [], ["sampler=optuna", "samples=2"], ["budget=5"])
    for changes in efforts[:2] if anywhere.always else efforts:  # each run takes seconds on S3
        assert searched(anywhere.run(*changes)) == searched(first)
        assert scores(anywhere.out) == results
    assert anywhere.clock.now == spent


@pytest.mark.parametrize("away", ["grid.model=[ngram-linear]", "fixed.lr=0.5", "task.folds=2 task.test=null"])
def test_another_space_says_where_the_results_are_and_the_first_brings_them_back(away, project):
    project.run("budget=120", "sampler=optuna")
    results = scores(project.out)
    project.run(*away.split())
    assert any(f"earlier results stay in {project.out}/earlier/1," in note for note in project.notes)
    assert scores(f"{project.out}/earlier/1") == results
    spent = project.clock.now
    project.run()
    assert (scores(project.out), project.clock.now) == (results, spent)


def test_trials_come_back_from_their_own_folders_if_the_plan_is_lost(project):
    project.run("budget=120")
    results = scores(project.out)
    Path(project.out, "plan.json").write_text("{")
    project.run("budget=120")
    assert scores(project.out) == results


def test_a_spent_budget_refuses_changed_data_and_changes_nothing(anywhere):
    anywhere.run("budget=160")
    before, results = anywhere.content(), scores(anywhere.out)
    anywhere.clock.slowdown = 20
    with pytest.raises(InputError, match="The budget is too small"):
        anywhere.run("budget=160", "asha.max_epochs=3")
    if not anywhere.always:
        write_rows("test.csv", 60, 79)
        with pytest.raises(InputError, match="The budget is too small"):
            anywhere.run("budget=160")
    assert anywhere.content() == before
    assert api.read(anywhere.out, latest=True).complete
    assert scores(anywhere.out) == results


def test_a_run_that_stops_on_a_damaged_file_changes_nothing(project):
    project.run()
    for path in Path(project.out).glob("trials/*/predictions-*"):
        path.write_bytes(b"cut")
    open_files(project.out).write("earlier/1/report.html", b"a copy that the user made")
    before = project.content()
    with pytest.raises(DamagedTrial, match=r"predictions-.* is damaged"):
        project.run()
    assert project.content() == before
    assert "ensemble" in invoke("status", project.out).stdout


def test_a_damaged_record_does_not_drop_the_ensemble(project):
    snapshot = project.run()
    before = scores(project.out)
    (trial,) = snapshot.confirmations(snapshot.cells["sum-of-words"])
    Path(project.out, "index.json").unlink()
    Path(project.out, "trials", trial.id, "epoch-1.json").write_text("{")
    assert "keep to the last results" in invoke("run", project.out, "--in-process", code=1).stderr
    assert {row["cell"]: row for row in scores(project.out)}["ensemble"] in before


def test_a_copy_of_a_project_reads_its_own_data(project, tmp_path):
    project.run()
    shutil.copytree(".", tmp_path / "copy")
    write_rows("train.csv", 0, 50)
    copy = tmp_path / "copy/studies/mine"
    invoke("export", copy, tmp_path / "model")
    assert f"{tmp_path}/copy/train.csv is read in its place" in invoke("run", copy, "--in-process").stderr
    assert scores(copy) == scores(project.out)


def test_one_fold_cannot_be_run_by_itself(project):
    project.run(*FOLDED)
    assert f"Run {project.out} instead" in invoke("run", f"{project.out}/folds/1", "--in-process", code=2).stderr


def test_a_refused_first_run_leaves_nothing(anywhere, monkeypatch):
    def refuse(*_):
        raise InputError("resources.cpu: No node has that many.")

    monkeypatch.setattr(InProcess, "run", refuse)
    with pytest.raises(InputError, match="resources"):
        anywhere.run("embeddings.A={train: word2vec, dim: 4}")
    with pytest.raises(InputError, match="every training row"):
        api.run(SPACE | {"task": {"train": {"text": ["a", "b"], "label": ["x", "x"]}}}, anywhere.out, in_process=True)
    assert open_files(anywhere.out).names("") == []
    assert not Path("studies").exists()


def test_the_last_results_outlast_a_stopped_run_until_it_ends(anywhere):
    anywhere.run("confirm={seeds: 0}")
    results = scores(anywhere.out)
    assert not anywhere.run("confirm={seeds: 0}", "asha.max_epochs=9", "asha.grace_epochs=9", steps=6).complete
    with pytest.warns(UserWarning, match="last finished results"):
        assert scores(anywhere.out) == results
    assert "is incomplete" in invoke("status", anywhere.out).stdout
    invoke("export", anywhere.out, "model", "--cell", "sum-of-words")
    assert api.load_model("model").description["study_complete"]
    assert api.run(anywhere.out, in_process=True).complete
    assert open_study(anywhere.out).snapshot().plan.max_epochs == 9


def test_failed_trials_do_not_replace_a_result(project, monkeypatch):
    project.run()
    results, report = scores(project.out), Path(project.out, "report.html").read_text()
    project.clock.prices = {"NgramLinear": 1}  # the other model then raises
    stderr = invoke("run", project.out, "--in-process", "--set", "fixed.lr=0.5", code=1).stderr
    assert "keep to the last results" in " ".join(stderr.split())
    assert (scores(project.out), Path(project.out, "report.html").read_text()) == (results, report)
    assert scores(project.out, latest=True) != results


def test_a_study_resumes_from_anywhere_and_after_it_has_moved_with_its_data(project, tmp_path, monkeypatch):
    project.run("budget=60", "samples=3", steps=2)
    monkeypatch.chdir(tmp_path)
    shutil.move("work", "moved")
    invoke("run", "moved/studies/mine", "--in-process", "--set", "budget=null")
    assert [row["trials"] for row in scores("moved/studies/mine")] == [1, 3, 1]
    assert "holds no study to resume" in invoke("run", "moved", code=2).stderr
    assert "Choose another --out" in invoke("run", "--out", "moved/studies/mine/earlier/1", code=2).stderr


@pytest.mark.parametrize("other", ["task.train=other.csv", "task.label=topic"])
def test_another_task_is_refused_and_other_data_of_the_same_task_are_not(other, project):
    rows = [f"{line.strip()},{'ab'[number % 2]}\n" for number, line in enumerate(LINES[1:201])]
    for name, part in (("train.csv", rows[:60]), ("other.csv", rows[100:]), ("more.csv", rows[:80])):
        Path(name).write_text("".join(["text,label,topic\n", *part]))
    project.run("task.test=null")
    before, results = project.content(), scores(project.out)
    with pytest.raises(InputError, match=f"another task.*compalign-search run {project.out}"):
        project.run("task.test=null", other)
    assert "another task" in invoke(*run_arguments(project.out), "--in-process", code=2).stderr
    assert project.content() == before

    project.run("task.test=null", "task.train=more.csv")
    assert "The content of train" in project.notes[-1] and f"{project.out}/earlier/1" in project.notes[-1]
    assert scores(f"{project.out}/earlier/1") == results
    invoke("export", f"{project.out}/earlier/1", "model")
    assert "ngram-linear" in invoke("report", f"{project.out}/earlier/1", "--format", "csv").stdout


def test_tables_from_python_may_grow_but_not_be_swapped(project):
    def run(start, stop):
        texts, labels = zip(*(line.strip().rsplit(",", 1) for line in LINES[start:stop]), strict=True)
        space = SPACE | {"task": {"train": {"text": texts, "label": labels}}, "grid": {"model": ["ngram-linear"]}}
        return api.run(space, project.out, in_process=True, changes=["confirm.ensemble=false"])

    run(1, 60)
    assert run(1, 70).complete
    before = project.content()
    with pytest.raises(CompalignError, match="another task"):
        run(100, 160)
    assert project.content() == before
    shutil.move(project.out, "elsewhere")
    assert api.run("elsewhere", in_process=True).complete


@pytest.mark.parametrize(("release", "family"), [("v1", "words"), ("v2", "folds")])
def test_a_released_study_resumes_by_itself_and_refuses_another_task(release, family, tmp_path):
    with unpacked(FIXTURES / release, tmp_path):
        out = f"studies/{family}"
        results = scores(out)
        assert "another task" in invoke(*run_arguments(out), "--in-process", code=2).stderr
        invoke("run", out, "--in-process")
        assert trained(scores(out)) == trained(results)


def test_a_released_study_keeps_the_trials_that_its_budget_bought(tmp_path):
    with unpacked(FIXTURES / "v2", tmp_path):
        results = scores("studies/budget")
        assert max(row["trials"] for row in results) > 1
        api.run("studies/budget", changes=["budget=null", "samples=1"], in_process=True)
        assert trained(scores("studies/budget")) == trained(results)
