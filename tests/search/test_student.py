import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.search.student.stored import read_lesson
from compalign_ray.search.student.teacher import Teacher
from compalign_ray.search.student.timing import StudentTime
from compalign_ray.space.loading import load_space
from compalign_ray.training.distiller import Distiller
from tests.encoders.tiny import tiny_encoder
from tests.support import committed, numbers, read_study, run_here, tiny_space, weigh_ensembles, write_csv

pytestmark = pytest.mark.slow
TOPICS = {"money": ["refund", "invoice", "fee"], "login": ["password", "code", "locked"], "post": ["parcel", "late"]}
FILLERS = ["my", "the", "please", "help", "with", "again", "today", "why"]


@pytest.fixture(scope="module", autouse=True)
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("compalign_ray.training.student_batches.BATCH_EXAMPLES", (16, 32))
        yield


def tickets(count, seed):
    rng = np.random.default_rng(seed)
    for number in range(count):
        topic = list(TOPICS)[number % 3]
        words = [*rng.choice(FILLERS, 4), rng.choice(TOPICS[topic]), f"n{seed}"]
        yield " ".join(rng.permutation(words)), topic


def space_in(folder, *changes, row=tuple, header=("text", "label"), **task):
    """`row` makes a row of the table from a text and its topic."""
    for seed, (split, count) in enumerate({"train": 90, "dev": 30, "test": 30}.items()):
        task[split] = str(folder / f"{split}.csv")
        write_csv(task[split], [header, *map(row, tickets(count, seed))])
    space = {
        "task": {"format": "table", "text": "text", "label": "label", "language": "en", **task},
        "grid": {"model": ["ngram-linear"]},
        "asha": {"max_epochs": 6},
        "confirm": {"seeds": 1, "student": True},
    }
    (folder / "space.yaml").write_text(json.dumps(space))
    return load_space(str(folder / "space.yaml"), list(changes))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    words = [*FILLERS, *(word for words in TOPICS.values() for word in words), "unseen"]
    encoder = tiny_encoder(folder / "encoder", words=words)
    copies = [text.upper() for seed in (1, 2) for text, _ in tickets(5, seed)]
    (folder / "more.txt").write_text("\n".join([*copies, "refund please", "parcel today"]))
    changes = [
        f"embeddings={{text: {{encoder: {encoder}}}}}",
        "grid={model: [ngram-linear, linear-probe]}",
        "confirm={seeds: 2, ensemble: true, student: true}",
    ]
    space = space_in(folder, *changes, unlabelled=str(folder / "more.txt"))
    with pytest.MonkeyPatch.context() as patch:
        weigh_ensembles(patch, *[[0.8, 0.2]] * 9)
        yield space, folder / "study", run_here(space, folder / "study")


def test_it_is_confirmed_compared_and_no_member_of_its_teacher(study):
    _, out, snapshot = study
    assert snapshot.complete and list(snapshot.cells)[-2:] == ["ensemble", "student"]
    assert "student" not in snapshot.cells["ensemble"].trials[0].members
    tables = api.read(out)
    row = tables.summary.to_pylist()[-1]
    assert (row["seeds"], row["reference"]) == (2, "ngram-linear") and row["test_mean"] > 0.9
    assert "The student takes" in tables.verdict[0] and "its teacher, ensemble." in tables.verdict[0]


def test_its_lesson_has_the_teachers_answers_and_no_text_of_dev_or_test(study, tmp_path):
    _, out, snapshot = study
    lesson = read_lesson(read_study(out), snapshot.cells["student"].trials[0].lesson)
    texts = lesson.texts.take(range(len(lesson.sources)))
    assert texts[:90] == [text for text, _ in tickets(90, 0)]
    assert sorted(texts[90:92]) == ["parcel today", "refund please"] and len(texts) > 200
    assert not [word for text in texts for word in text.lower().split() if word[:2] in ("n1", "n2")]
    api.export(out, tmp_path, cell="ensemble", refit=False)
    np.testing.assert_allclose(lesson.answers, api.load_model(tmp_path).vote([texts])[0], atol=1e-4)


def test_its_export_repeats_its_score_and_follows_a_plain_statement_of_the_network(study, tmp_path):
    _, out, _ = study
    api.export(out, tmp_path, cell="student", refit=False)
    model = api.load_model(tmp_path)
    texts, labels = zip(*tickets(30, 2), strict=True)
    assert np.mean(np.array(model.predict(texts).labels) == labels) == model.description["test_score"]
    assert model.predict(["unseen", "zzzzzz", " "]).unknown.tolist() == [False, True, False]

    network = model.network
    filters = network.convolution.weight.unflatten(0, (3, -1)).permute(1, 2, 0)
    bias = network.convolution.bias.view(3, -1).sum(0)
    texts = [*texts[:3], "fee", "late " * 50]
    for text, found in zip(texts, model.vote([texts])[0], strict=True):
        rows = torch.tensor(network.cutter.tokenizer.encode(text, add_special_tokens=False).ids) + 1
        vectors = network.table[rows] * network.scales[rows]
        states = torch.nn.functional.conv1d(vectors.T, filters, bias, padding=1).relu()
        root = torch.cat([0.3 * vectors.sum(0) / len(rows) ** 0.5, states.amax(1), states.mean(1)])
        np.testing.assert_allclose(found, network.head.dense(root).softmax(0).detach(), atol=1e-5)


def test_it_is_refitted_and_runs_on_onnx(study, tmp_path):
    _, out, _ = study
    api.export(out, tmp_path, cell="student", format="onnx")
    model = api.load_model(tmp_path)
    assert model.description["refit"]["examples"] == 120 and model.description["test_score"] > 0.9
    texts = ["refund please", "lone \ud800 parcel", "\u200b fee", "late " * 3000]
    np.testing.assert_allclose(OnnxModel(tmp_path).predict(texts)[1], model.predict(texts).probabilities, atol=1e-5)


def test_running_it_again_changes_nothing_and_another_teacher_gives_other_ids(study, tmp_path):
    space, out, snapshot = study
    before = committed(out)
    assert run_here(space, out).plan == snapshot.plan and committed(out) == before
    shutil.copytree(out, tmp_path / "copy")
    confirm = space.space.confirm.model_copy(update={"ensemble": False, "seeds": 1})
    alone = run_here(replace(space, space=space.space.model_copy(update={"confirm": confirm})), tmp_path / "copy")
    (trial,) = alone.cells["student"].trials
    assert trial.params["teacher"] == "ngram-linear" and trial.id != snapshot.cells["student"].trials[0].id


def test_an_interrupted_student_resumes_with_its_lesson_and_gives_the_same_numbers(tmp_path, monkeypatch):
    space = space_in(tmp_path, "samples=2")
    whole = run_here(space, tmp_path / "whole")
    assert len(whole.cells["student"].trials) == 2
    assert "student" not in run_here(space, tmp_path / "cut", steps=4).cells
    monkeypatch.delattr(Teacher, "answer")
    assert numbers(run_here(space, tmp_path / "cut")) == numbers(whole)


def test_a_budget_cuts_its_steps_or_leaves_it_out(tmp_path, monkeypatch):
    space = space_in(tmp_path, "budget=1h", "asha.max_epochs=10")
    monkeypatch.setattr(StudentTime, "until_end", lambda _: 0)
    assert "student" in run_here(space, tmp_path / "study").plan.left_out
    assert "The student did not fit the budget." in api.read(tmp_path / "study").verdict[0]

    monkeypatch.setattr(StudentTime, "until_end", lambda _: 1000)
    monkeypatch.setattr(StudentTime, "scoring_seconds", lambda *_: 0)
    monkeypatch.setattr(Distiller, "time_epoch", lambda learner: learner.settings.steps * 1000 / 100.5)
    snapshot = run_here(space, tmp_path / "study")
    assert snapshot.cells["student"].trials[0].params["steps"] == 100 and not snapshot.plan.left_out
    assert any(note.startswith("The budget gave the student 100 of") for note in snapshot.plan.notes)
    assert run_here(space, tmp_path / "study").plan == snapshot.plan


def test_a_teacher_that_fails_costs_the_study_only_its_student(tmp_path, monkeypatch):
    monkeypatch.setattr(Teacher, "answer", lambda *_: [][0])
    snapshot = run_here(space_in(tmp_path), tmp_path / "study")
    assert snapshot.complete and list(snapshot.cells) == ["ngram-linear"]
    assert "its teacher, ngram-linear, failed on the student's texts: IndexError" in snapshot.plan.notes[-1]


@pytest.mark.parametrize(
    ("task", "row"),
    [
        ({"target": "multi-label", "label_separator": "|"}, lambda r: (r[0], r[1] + "|polite" * ("please" in r[0]))),
        ({"target": "score"}, lambda r: (r[0], 100 * len(r[1]) + 50 * (r[1] == "money"))),
        (
            {"text2": "second", "features": ["size"], "header": ("text", "second", "size", "label")},
            lambda r: ("help", r[0], len(r[0]) % 2, r[1] if len(r[0]) % 2 else "small"),
        ),
    ],
    ids=["several labels", "a score", "pairs with a feature"],
)
def test_it_learns_other_tasks_without_an_encoder(task, row, tmp_path):
    snapshot = run_here(space_in(tmp_path, row=row, **task), tmp_path / "study")
    (trial,) = snapshot.confirmations(snapshot.cells["student"])
    assert snapshot.history(trial).test.score > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("confirm={seeds: 0, student: true}", "teacher is a confirmed model"),
        ("grid.model=[student]", "needs a teacher"),
    ],
)
def test_a_student_without_a_teacher_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        tiny_space(change)
