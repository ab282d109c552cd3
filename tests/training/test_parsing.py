"""The parsers and natural logic, from their files to an exported model."""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.corpora.readers import penn
from compalign_ray.errors import InputError
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from tests.lecture import lecture_space, needs_parser
from tests.support import invoke, numbers, run_here, tiny_space
from tests.treebanks import treebank_space

pytestmark = pytest.mark.slow
FORMATS = {"dependencies": "conllu", "brackets": "brackets"}
PARSERS = {name: FORMATS[entry.output] for name, entry in CATALOGUE.items() if entry.output in FORMATS}
LONGER = "asha={max_epochs: 10, grace_epochs: 10}"


def trainer_of(space):
    return prepare(space, SILENT).variants["given"].learner(space.cells[0].trials[0])


@pytest.mark.parametrize("model", PARSERS)
def test_every_parser_takes_consensus_and_context_and_resumes_to_the_same_numbers(model, tmp_path):
    more = ("fixed.fusion=consensus-separate", "fixed.context_layers=1", "fixed.input_dropout=0.2", "fixed.beam=2")
    changes = (f"grid.model=[{model}]", "task.limit.train=16", "asha.max_epochs=2", "confirm.seeds=0", *more)
    space = treebank_space(tmp_path, PARSERS[model], *changes)
    assert not run_here(space, tmp_path / "broken", steps=1).complete
    whole = numbers(run_here(space, tmp_path / "whole"))
    assert numbers(run_here(space, tmp_path / "broken")) == whole
    assert ("loss/encoders" in str(whole)) == bool(CATALOGUE[model].inputs.views)


@pytest.mark.parametrize("fusion", ["kcca", "dcca"])
def test_a_parser_takes_a_nonlinear_cca_and_resumes_to_the_same_numbers(fusion, tmp_path):
    cca = (f"fixed.fusion={fusion}", "fixed.kcca_landmarks=16" if fusion == "kcca" else "fixed.dcca_steps=2")
    short = ("task.limit.train=16", "asha.max_epochs=2", "confirm.seeds=0")
    space = treebank_space(tmp_path, "conllu", "fixed.latent=4", *cca, *short)
    assert not run_here(space, tmp_path / "broken", steps=1).complete
    whole = run_here(space, tmp_path / "whole")
    assert whole.complete
    assert numbers(run_here(space, tmp_path / "broken")) == numbers(whole)


def test_las_needs_the_head_and_the_whole_relation(tmp_path):
    task = trainer_of(treebank_space(tmp_path, "conllu")).task
    true = task.splits["dev"].syntax
    arcs = np.stack([true.heads, true.relations], axis=1)
    arcs[0, 0] += 1
    arcs[[1, 2], 1] += 1
    result = task.evaluate("dev", [arcs])
    assert (result.score, result.beside["uas"]) == pytest.approx((1 - 3 / len(arcs), 1 - 1 / len(arcs)))


def test_brackets_are_counted_as_evalb_does(tmp_path):
    space = treebank_space(tmp_path, "brackets", "grid.model=[right-branching]")
    (tmp_path / "brackets/dev.mrg").write_text("(S (NP (NN a)) (VP (VBD b) (NP (DT c) (NN d))) (PRN (. .)))")
    trainer = trainer_of(space)
    # It finds NP over abcd, bcd, cd and d, once the period is left out. Only the third has its label right.
    result = trainer.evaluate("dev")
    assert (result.examples["label"].tolist(), result.examples["prediction"].tolist()) == ([4], [[1, 4]])
    assert (result.score, result.beside) == (0.25, {"unlabelled-f1": 0.75})


@needs_parser
@pytest.mark.parametrize(("control", "model"), [("pcfg", "cvg"), ("right-branching", "scored-tree-parser")])
def test_a_parser_beats_its_control_and_its_export_repeats_the_score(control, model, tmp_path):
    space = treebank_space(tmp_path, "brackets", f"grid.model=[{control}, {model}]", LONGER, "task.tags=predicted")
    run_here(space, tmp_path / "out")
    summary = api.read(tmp_path / "out").summary.to_pydict()
    assert summary["test_mean"][0] < summary["test_mean"][1] <= summary["test_unlabelled_f1"][1]
    assert "test unlabelled-f1" in (tmp_path / "out/report.html").read_text()
    api.export(tmp_path / "out", tmp_path / "model", cell=model)
    texts = "".join(f"{text}\r\n\n" for text in prepare(space, SILENT).corpus.splits["test"]["text"].to_pylist())
    trees = invoke("predict", tmp_path / "model", input=texts).stdout, (tmp_path / "brackets/test.mrg").read_text()
    found, true = (
        Counter((tree.line, *b) for tree in penn.trees(enumerate(text.splitlines(), 1), "") for b in tree.brackets)
        for text in trees
    )
    assert 2 * (found & true).total() / (found + true).total() == pytest.approx(summary["test_mean"][1])
    odd = api.load_parser(tmp_path / "model").parse(["Oh (no)! Yes", " ", "a " * 301])
    assert [tree.count(" a)") for tree in odd] == [0, 0, 300, 1]
    assert "(-LRB- -LRB-)" in odd[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parser")
    run_here(treebank_space(folder, "conllu", LONGER), folder / "out")
    api.export(folder / "out", folder / "model")
    return folder


def test_an_exported_parser_repeats_its_test_score_on_conllu(folder):
    assert api.read(folder / "out").summary.select(["test_mean", "test_uas"]).to_pylist() == [
        {"test_mean": 1, "test_uas": 1}
    ]
    test = (folder / "conllu/test.conllu").read_text()
    assert invoke("predict", folder / "model", folder / "conllu/test.conllu").stdout == test
    wrong = "# sent_id = 1\n1-2\tx" + "\t_" * 8 + "\n" + test.replace("\t3\tnsubj", "\t_\t_")
    assert invoke("predict", folder / "model", input=wrong).stdout == wrong[: wrong.index("1\tthe")] + test
    assert invoke("predict", folder / "model", input="").stdout == ""


@needs_parser
def test_an_exported_parser_uses_what_tags_it_is_given_or_says_why_not(folder, tmp_path):
    test, model = (folder / "conllu/test.conllu").read_text(), folder / "model"
    for column in ("(DET|NOUN|VERB|ADP)", "(DT|NN|VBD|IN)"):
        half = re.sub(rf"\t{column}\t", "\t_\t", test)
        assert invoke("predict", model, input=half).stdout == half
    odd, bare = test.replace("NOUN\tNN", "VERB\tVBD"), "1\tHi" + "\t_" * 8 + "\n"
    assert invoke("predict", model, input=odd + bare).stdout.startswith(invoke("predict", model, input=odd).stdout)
    foreign = re.sub(r"\t([A-Z]+)\t([A-Z]+)\t", r"\t_\t\2x\t", test)
    assert "but not '_ DTx'" in invoke("predict", model, input=foreign, code=2).stderr
    assert "line 1: give 10 columns" in invoke("predict", model, input=test.replace("\t", " "), code=2).stderr
    assert (
        "a.zip: a parser reads plain text or CoNLL-U"
        in invoke("predict", model, shutil.make_archive(tmp_path / "a", "zip", folder / "conllu"), code=2).stderr
    )


@needs_parser
def test_an_exported_parser_writes_conllu_from_raw_text(folder):
    first, second = invoke("predict", folder / "model", input="The dog saw the cat. Hm\n").stdout.split("\n\n")[:-1]
    assert first.splitlines()[:2] == ["# text = The dog saw the cat .", "1\tThe\t_\tDET\tDT\t_\t2\tdet\t_\t_"]
    assert second.splitlines()[1].split("\t")[6] == "0"
    with pytest.raises(InputError, match="holds a parser"):
        api.load_model(folder / "model")
    assert "plain text or CoNLL-U" in invoke("predict", folder / "model", "texts.csv", code=2).stderr


@needs_parser
def test_an_exported_parser_gives_another_study_its_trees_and_travels_with_its_model(folder, tmp_path):
    shutil.copytree(folder / "model", tmp_path / "parser")
    changes = ("grid.model=[child-sum-tree-lstm]", "task.limit.train=16", "asha.max_epochs=1")
    ours, spacys = (
        lecture_space(tmp_path, "sst", *changes, *more) for more in ([f"task.parser={tmp_path}/parser"], [])
    )
    assert len({make_plan(space, prepare(space, SILENT)).cells[0].trials[0].id for space in (ours, spacys)}) == 2
    run_here(ours, tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model")
    shutil.rmtree(tmp_path / "parser")
    heads = api.load_model(tmp_path / "model").read(["the dog saw the cat with fork. Hm"])[0].forest.parents
    (tree, _) = api.load_parser(folder / "model").parse(["the dog saw the cat with fork. Hm"])
    expected = [int(line.split("\t")[6]) - 1 for line in tree.splitlines()[1:-1]]
    assert heads.tolist() == [*expected, expected.index(-1)]


def test_plan_and_inspect_read_a_treebank(folder, tmp_path):
    space = {"task": {"format": "conllu", "path": f"{folder}/conllu"}, "embeddings": {"L": {"learn": 4}}}
    (tmp_path / "s.yaml").write_text(json.dumps(space | {"grid": {"model": ["transition-parser"]}}))
    assert json.loads(invoke("inspect", "data", tmp_path / "s.yaml", "--json").stdout)["labels"]["root"] == 160
    assert "transition-parser" in invoke("plan", tmp_path / "s.yaml").stdout


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("conllu", "grid.model=[lstm]", "lstm is not a parser. Use transition-parser"),
        ("conllu", "grid.model=[cvg]", "cvg needs `format: brackets`"),
        ("conllu", "task.format=sst", "needs `format: conllu`. Remove it"),
        ("brackets", "fixed.preprocess=plain", "A treebank has its own tokens"),
        ("brackets", "embeddings.M={encoder: a/b}", "no vectors of words"),
        ("brackets", "task.parser=.", "does not use it"),
    ],
)
def test_a_mismatch_is_refused(kind, change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        treebank_space(tmp_path, kind, change)


def test_trees_read_a_formulas_brackets_as_structure_and_sequences_as_words(tmp_path):
    task = "task={format: natural-logic, limit: {train: 50, dev: 20, test: 200}}"
    space = tiny_space(
        task, "embeddings={L: {learn: 4}}", "grid={model: [rntn, lstm]}", "samples=1", "asha.max_epochs=1"
    )
    run_here(space, tmp_path / "out")
    api.export(tmp_path / "out", model := tmp_path / "model", cell="rntn")
    tight, spaced = api.load_model(model).predict(["(a (or b))", "( a ( or b ) )"], ["a", "a"]).probabilities
    np.testing.assert_allclose(tight, spaced, atol=1e-6)
    assert "is not closed" in invoke("predict", model, input="text,text2\na,(not b\n", code=2).stderr
    page = (tmp_path / "out/report.html").read_text()
    assert all(text in page for text in ("length 12 (", "The data are generated"))
    assert {key: "(" in variant.data.words for key, variant in prepare(space, SILENT).variants.items()} == {
        "given": False,
        "plain": True,
    }
