"""SST, SICK, SemEval and SNLI's parses, from their files to an exported model."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.metrics import METRICS
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.report.runs import stored_predictions
from compalign_ray.report.statistics import Runs, document_variance
from tests.lecture import lecture_space, needs_parser
from tests.support import calibrated, invoke, numbers, read_study, run_here, tiny_space

COMPOSERS = [*(name for name, entry in CATALOGUE.items() if entry.trees), "lstm", "cnn", "paragraph-vector"]


def trainer_of(space):
    params = space.cells[0].trials[0]
    variant = prepare(space, SILENT).variants[params["preprocess"]]
    return variant.learner(params), variant.data


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=30))
def test_semeval_f1_counts_direction_and_leaves_other_out(pairs):
    scores = []
    for relation in ({1, 2}, {3, 4}, {5, 6}):
        if labelled := sum(label in relation for label, _ in pairs):
            right = sum(label == guess and label in relation for label, guess in pairs)
            precision, recall = right / max(sum(guess in relation for _, guess in pairs), 1), right / labelled
            scores.append(2 * precision * recall / (precision + recall) if right else 0)
    assert METRICS["semeval-f1"](*np.array(pairs).T) == pytest.approx(np.mean(scores or [0]))


def test_pearson_and_its_bootstrap_agree_with_scipy():
    rng = np.random.default_rng(0)
    labels = rng.uniform(1, 5, 300)
    a, b = labels + rng.normal(size=(2, 300))
    assert METRICS["pearson"](labels, a) == pytest.approx(stats.pearsonr(labels, a).statistic)
    assert METRICS["pearson"](labels, np.full(300, 3.1)) == pytest.approx(0, abs=1e-6)
    draws = rng.integers(300, size=(2000, 300))
    plain = np.subtract(*(stats.pearsonr(labels[draws], x[draws], axis=1).statistic for x in (a, b))).var()
    ours = document_variance(Runs(labels, a[None], "pearson"), Runs(labels, b[None], "pearson"))
    assert ours == pytest.approx(plain, rel=0.15)


def test_the_sparse_target_has_the_score_as_its_mean(tmp_path):
    targets = trainer_of(lecture_space(tmp_path, "sick"))[0].task.targets(np.array([1, 3.6, 5]))
    np.testing.assert_allclose(targets, [[1, 0, 0, 0, 0], [0, 0, 0.4, 0.6, 0], [0, 0, 0, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(("target", "neutral"), [("fine", 2), ("binary", None)])
def test_trees_and_sequences_train_on_the_same_phrases_and_score_roots(target, neutral, tmp_path):
    changes = (tmp_path, "sst", f"task.target={target}")
    (trees, data), (sequences, _) = (trainer_of(lecture_space(*changes, f"grid.model=[{m}]")) for m in ("rntn", "cnn"))
    a, b = (next(trainer.task.batches("train", np.random.default_rng(0))) for trainer in (trees, sequences))
    assert a.labels.tolist() == b.labels.tolist()
    assert (len(a.texts.lengths), len(a.texts.trees.read)) == (16, len(b.texts.lengths))
    words = np.array(data.words)[b.texts.words[b.texts.index]]
    labels = dict(zip(map(" ".join, np.split(words, b.texts.bounds[1:-1])), b.labels.tolist(), strict=True))
    assert (labels.get("The"), labels["is awful"], labels["great"]) == (neutral, 0, 4 if neutral else 1)
    assert len(trees.evaluate("dev").examples["prediction"]) == len(data.splits["dev"].labels)
    roots = trainer_of(lecture_space(*changes, "fixed.phrases=false"))[0].task
    assert len(next(roots.batches("train", np.random.default_rng(0))).labels) == 16


@pytest.mark.slow
@needs_parser
@pytest.mark.parametrize("model", COMPOSERS)
def test_every_composer_resumes_to_the_same_numbers(model, tmp_path):
    changes = (f"grid.model=[{model}]", "fixed.input_dropout=0.2", "asha.max_epochs=2", "task.limit.train=32")
    space = lecture_space(tmp_path, "sst", *changes, "confirm.seeds=0")
    assert not run_here(space, tmp_path / "broken", steps=1).complete
    assert numbers(run_here(space, tmp_path / "broken")) == numbers(run_here(space, tmp_path / "whole"))


@pytest.mark.slow
@needs_parser
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("sst", []),
        ("sst", ["task.target=binary", "grid.model=[lstm]"]),
        ("sst", ["grid.model=[su-rnn]", "fixed.trees=balanced"]),
        ("sick", ["grid.model=[child-sum-tree-lstm]"]),
        ("sick", ["task.target=entailment", "fixed.trees=left-branching", "fixed.fusion=consensus-shared"]),
        ("semeval", ["grid.model=[child-sum-tree-lstm]"]),
        ("semeval", ["grid.model=[align-attention-shared]"]),
    ],
    ids=str,
)
def test_a_task_is_learned_reported_and_its_export_repeats_the_test_predictions(kind, changes, tmp_path):
    space = lecture_space(tmp_path, kind, "asha={max_epochs: 8, grace_epochs: 8}", *changes)
    snapshot = run_here(space, tmp_path / "out")
    (trial,) = snapshot.confirmations(snapshot.plan.cells[0])
    assert snapshot.history(trial).test.score > 0.8
    assert ("negation (" in (tmp_path / "out/report.html").read_text()) == (kind == "sst")
    api.export(tmp_path / "out", tmp_path / "model", refit=False)
    rows = prepare(space, SILENT).corpus.splits["test"].to_pydict()
    model = api.load_model(tmp_path / "model")
    result = model.predict(
        *(rows[name] for name in {"sst": ["parse"], "sick": ["text", "text2"], "semeval": ["text"]}[kind])
    )
    stored = stored_predictions(read_study(tmp_path / "out"), snapshot, trial)
    np.testing.assert_allclose(result.probabilities, calibrated(stored["probabilities"], model), atol=1e-5)
    if space.space.task.metric == "pearson":
        np.testing.assert_allclose(list(map(float, result.labels)), stored["prediction"], atol=1e-3)
    if kind == "semeval":
        assert "mark two entities" in invoke("predict", tmp_path / "model", input="no marks\n", code=2).stderr


def test_snli_gives_its_own_parses(tmp_path):
    parses = {"sentence1_binary_parse": "( A ( dog runs ) )", "sentence2_binary_parse": "Hello"}
    rows = [{"sentence1": "A dog runs", "sentence2": "Hello", "gold_label": label, **parses} for label in "ab"]
    (tmp_path / "snli").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / f"snli/{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    changes = (f"task={{format: snli, path: {tmp_path}/snli}}", "embeddings={L: {learn: 2}}", "grid={model: [rntn]}")
    assert trainer_of(tiny_space(*changes))[1].splits["dev"].forest.parents.tolist() == [4, 3, 3, 4, -1, -1] * 2
    (tmp_path / "snli/dev.jsonl").write_text(json.dumps(rows[0] | {"sentence2_binary_parse": None}))
    with pytest.raises(InputError, match=r"'Hello' has no parse\. Mend that, or use `trees: dependency`"):
        trainer_of(tiny_space(*changes))


def test_a_trials_id_follows_its_trees_and_not_the_test_split(tmp_path):
    space = lecture_space(tmp_path, "sst")

    def ids():
        plan = make_plan(space, prepare(space, SILENT))
        return [plan.cells[0].trials[0].id, plan.confirmations(plan.cells[0].trials[0])[0].id]

    def change(name, line):
        (tmp_path / "sst" / name).write_text(line)
        return ids()

    first = change("test.txt", "(1 (2 a) (2 (2 b) (2 c)))")
    second = change("test.txt", "(1 (2 (2 a) (2 b)) (2 c))")
    assert (first[0] == second[0], first[1] == second[1]) == (True, False)
    assert change("dev.txt", "(1 (2 a) (2 b))")[0] != change("dev.txt", "(1 (3 a) (2 b))")[0]


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("semeval", ["fixed.trees=given"], "The format semeval gives no trees"),
        ("semeval", ["fixed.preprocess=lemma"], "could drop an entity's words"),
        ("semeval", ["task.metric=accuracy"], "scored by semeval-f1"),
        ("semeval", ["task.path=null"], "has no copy to download"),
        ("sst", ["task.target=binry"], "Did you mean 'binary'"),
        ("sst", ["task.metric=pearson"], "scored by accuracy or macro-f1"),
        ("sst", ["fixed.preprocess=thesis"], "Given trees have their own tokens"),
        ("sst", ["embeddings.P={train: doc2vec}", "grid.views=[L+P]"], "Set `phrases: false`"),
        ("sick", ["grid.model=[sentence-encoder]"], "sentence-encoder needs an encoder"),
        ("sick", ["embeddings={M: {encoder: a/b}}"], "tree-lstm needs a view of words"),
    ],
)
def test_a_model_that_needs_what_the_task_lacks_is_refused(kind, changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        lecture_space(tmp_path, kind, *changes)


@needs_parser
def test_looking_inside_an_exported_tree_lstm(tmp_path):
    run_here(lecture_space(tmp_path, "sst", "asha.max_epochs=8", "confirm.seeds=0"), tmp_path / "out")
    api.export(tmp_path / "out", model := tmp_path / "model", refit=False)
    nodes = json.loads(invoke("inspect", "tree", model, "(2 (2 is) (2 (2 not) (2 great)))", "--json").stdout)
    assert [(node["depth"], node["phrase"], node["label"], "forget_gate" in node) for node in nodes] == [
        (0, "is not great", "very negative", False),
        (1, "is", "neutral", True),
        (1, "not great", "very negative", True),
        (2, "not", "neutral", True),
        (2, "great", "very positive", True),
    ]
    drawn = invoke("inspect", "tree", model, "The [red] dog is great").stdout
    assert [mark in drawn for mark in ("│ ├─The", "─red", "└─great", "kept by its parent")] == [True] * 4
    nearest = json.loads(invoke("inspect", "phrases", model, "The dog", tmp_path / "sst/dev.txt", "--json").stdout)
    assert len(nearest) == 10
    assert next(iter(nearest)) in ("The film", "The plot", "The song", "The cast")
    assert "is not closed" in invoke("predict", model, input="(3 (2 The) (3 dog)", code=2).stderr
    assert "can show 200 tokens" in invoke("inspect", "tree", model, "a " * 300, code=2).stderr
