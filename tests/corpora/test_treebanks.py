import gzip
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.readers import penn
from compalign_ray.corpora.readers.treebanks import read_brackets, read_conllu
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tokens import annotation, pipelines
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.report.runs import stored_predictions
from tests.support import invoke, read_study, run_here, tiny_space

CONLLU = """\
# text = Don't go #1
1-2 Don't _ _ _ _ _ _ _ _
1 Do do AUX VB _ 3 aux _ _
2 n't not PART RB _ 3 advmod _ _
3 go go VERB VB _ 0 root _ _
3.1 go go VERB VB _ _ _ 3:conj _
4 #1 _ NUM CD _ 3 obl:npmod _ _

1 Yes _ INTJ UH _ 0 root _ _
""".replace(" ", "\t")
WSJ = """\
( (S (NP-SBJ-1 (PRP It) )
    (VP (VBD tried)
      (S (NP-SBJ (-NONE- *-1) ) (VP (TO to) (-LRB- -LRB-) (NN 1\\/2) )))
    (. .) ))
(TOP (UH Yes))
"""


def read(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return (read_conllu(folder) if name.endswith("conllu") else read_brackets(folder, "labelled")).to_pydict()


@pytest.mark.parametrize(("name", "text"), [("en-train.conllu", CONLLU), ("train.mrg", WSJ)])
def test_a_file_as_people_save_it_reads_the_same(name, text, tmp_path):
    clean = read(tmp_path, name, text)
    for saved in (
        "\ufeff" + text.replace("\n", "\r\n"),
        text.rstrip(),
        text.replace("\n", "\r"),
        f"\ufeff\n{text}",
        f"\n{text}\n\n",
        text.replace("\n", " \n"),
    ):
        assert read(tmp_path, name, saved) == clean


def test_ranges_and_empty_nodes_are_no_words(tmp_path):
    (tmp_path / "en-train.txt").write_text("The plain text that Universal Dependencies puts beside each file.")
    rows = read(tmp_path, "en-train.conllu", CONLLU)
    assert (rows["words"], rows["heads"]) == ([["Do", "n't", "go", "#1"], ["Yes"]], [[2, 2, -1, 2], [-1]])
    assert (rows["tags"][0][0], rows["names"][0][3]) == ("AUX VB", "obl:npmod")
    projected = read_brackets(tmp_path, "labelled").to_pydict()
    assert (projected["spans"], projected["names"], projected["tags"][1]) == ([[0, 4], []], [["VP"], []], ["UH"])


def test_traces_function_tags_and_wrappers_go_and_sections_are_split_as_usual(tmp_path):
    for section in ("00", "22", "23", "24"):
        (tmp_path / f"wsj_{section}01.mrg").write_text("(X (NN a))")
    rows = read(tmp_path, "wsj_0201.mrg", WSJ)
    assert rows["split"] == ["train", "train", "dev", "test"]
    assert (rows["words"][0], rows["tags"][0][3]) == (["It", "tried", "to", "(", "1/2", "."], "-LRB-")
    assert (rows["names"][:2], rows["spans"][0]) == ([["S", "NP", "VP", "S", "VP"], []], [0, 6, 0, 1, 1, 5, 2, 5, 2, 5])
    assert read_brackets(tmp_path, "unlabelled")["spans"][0].as_py() == [0, 6, 1, 5, 2, 5]


def test_each_split_has_one_file_and_a_missing_one_is_named(tmp_path):
    one = "1\tYes\t_\tX\t_\t_\t0\troot\t_\t_\n\n"
    (tmp_path / ".ipynb_checkpoints").mkdir()
    for name in (".ipynb_checkpoints/train-checkpoint.conllu", "my-test-train.conllu", "valid.conllu.txt", "x.conllu"):
        (tmp_path / name).write_text(CONLLU if "train" in name else one)
    (tmp_path / "my-test-train.conllu.gz").write_bytes(gzip.compress(CONLLU.encode()))
    assert read_conllu(tmp_path)["split"].to_pylist() == ["train", "train", "dev"]
    notes = load_corpus(TaskSpec(format="conllu", path=str(tmp_path)), 0, SILENT).notes
    assert notes[0] == "No test examples were found among the corpus's files, so a part of train stands in."
    assert read(tmp_path, "test (1).conllu", one)["split"].count("test") == 1
    with pytest.raises(InputError, match=r"test.pred.conllu are both test"):
        read(tmp_path, "test.pred.conllu", one)


def test_punctuation_is_known_by_upos_in_conllu_and_by_penns_tags_elsewhere(tmp_path):
    (tmp_path / "input.conllu").write_text(CONLLU)
    assert read(tmp_path, "train.mrg", WSJ)["counted"][0] == [True] * 5 + [False]
    (tmp_path / "train.conllu").write_text(CONLLU.replace("NUM\tCD", "PUNCT\t$."))
    assert read_brackets(tmp_path, "labelled")["counted"][0].as_py() == [True] * 3 + [False]


def test_a_subtree_with_a_gap_projects_no_phrase():
    assert penn.projected([1, -1, 1, 0], ["NOUN", "VERB", "ADV", "NOUN"]) == [(0, 4, "VP")]


LEAVES = st.builds("({} {})".format, st.sampled_from(["NN", ",", "PRP$"]), st.sampled_from(["a", "é\u00a01", "-LRB-"]))
TREES = st.recursive(LEAVES, lambda trees: st.lists(trees, min_size=1, max_size=3).map(lambda c: f"(NP {' '.join(c)})"))


@given(TREES, st.sampled_from([" ", "\n", "\n\n\t"]))
def test_a_tree_is_written_as_it_was_read(text, gap):
    lines = enumerate(f"(ROOT {text})(ROOT {text})".replace(" ", gap).split("\n"))
    assert [str(tree) for tree in penn.trees(lines, "file")] == [f"(ROOT {text})"] * 2


@given(st.lists(st.sampled_from(["(", ")", "NP", "a", "-NONE-"]), max_size=14))
def test_any_brackets_give_sound_trees_or_a_message(pieces):
    try:
        trees = list(penn.trees([(1, " ".join(pieces))], "file"))
    except InputError as error:
        assert str(error).startswith("file, line 1: ")
    else:
        assert all(0 <= start < end <= len(tree.words) for tree in trees for start, end, _ in tree.brackets)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train.conllu", CONLLU.replace("\t", " "), "line 2: give 10 columns"),
        ("train.conllu", CONLLU.replace("\n\n", "\n"), "line 8: word 5 is due here, not '1'"),
        ("train.conllu", CONLLU.replace("3\taux", "9\taux"), "line 1: .* has the head '9'"),
        ("train.conllu", CONLLU.replace("3\taux", "0\taux"), "has 2 roots"),
        ("train.conllu", CONLLU.replace("3\taux", "1\taux"), "has a cycle"),
        ("train.conllu", "# nothing\n", "holds no training tree"),
        ("train.mrg", WSJ[:-2], "line 5: a bracket of the tree that starts here is never closed"),
        ("train.mrg", WSJ + ")", "line 6: '\\)' is out of place"),
        ("train.mrg", "(NP the dog)", "'dog' is out of place"),
        ("train.mrg", "(NP (DT the) dog)", "'dog' has no tag"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_is_refused_by_line(name, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


def chains(*lengths, word="w{}"):
    """Return a sentence of each length, in which every word depends on the one before."""
    return "".join(
        "".join(
            f"{n + 1}\t{word.format(n + k)}\t_\tNOUN\t_\t_\t{n}\t{'nmod' if n else 'root'}\t_\t_\n" for n in range(size)
        )
        + "\n"
        for k, size in enumerate(lengths)
    )


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def load(path, kind="conllu"):
    corpus = load_corpus(TaskSpec(format=kind, path=str(path)), 0, SILENT)
    lengths = {name: [len(words) for words in rows["words"].to_pylist()] for name, rows in corpus.splits.items()}
    return lengths, corpus.notes


@pytest.mark.parametrize("kind", ["conllu", "brackets"])
@pytest.mark.parametrize("parts", [("-a", "-b"), ("-a-1", "-a-2"), (".part1", ".part2"), ("_01", "_02")])
def test_train_may_come_in_parts_and_a_long_sentence_is_left_out_of_it_alone(tmp_path, kind, parts):
    files = {
        f"xx-ud-train{parts[1]}.conllu": chains(5, 6),
        f"xx-ud-train{parts[0]}.conllu": chains(3, 320, 4),
        "xx-ud-train.txt": "The plain text.",
        "xx-ud-dev.conllu": chains(2),
        "xx-ud-test.conllu": chains(310),
        "not-to-release/xx-ud-train.conllu": chains(9),
    }
    with zipfile.ZipFile(tmp_path / "xx.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    for path in (write(tmp_path / "xx", files), tmp_path / "xx.zip"):
        lengths, (note,) = load(path, kind)
        assert lengths == {"train": [3, 4, 5, 6], "dev": [2], "test": [310]}
        assert note.startswith("1 training sentences have more than 300 words and are left out")
    with pytest.raises(InputError, match="are both train"):
        load(write(tmp_path / "xx", {"xx-ud-train.conllu": chains(3)}), kind)


def test_a_sentence_too_long_for_a_chart_is_refused_by_line_and_only_for_brackets(tmp_path):
    write(tmp_path, {"train.conllu": chains(3, 4, 5), "test.conllu": chains(2, 501)})
    assert load(tmp_path)[0]["test"] == [2, 501]
    with pytest.raises(InputError, match=r"test\.conllu, line 4: .* 501 words, and the limit is 500"):
        load(tmp_path, "brackets")


@pytest.mark.parametrize("kind", ["conllu", "brackets"])
@pytest.mark.parametrize("name", ["mine.conllu", "xx_pud-ud-test.conllu"])
def test_a_lone_file_is_split(tmp_path, kind, name):
    write(tmp_path, {name: chains(*range(2, 22)), name.replace("conllu", "txt"): "Text.", "README.txt": "About."})
    for path in (tmp_path, tmp_path / name):
        assert [len(rows) for rows in load(path, kind)[0].values()] == [16, 2, 2]


@pytest.mark.parametrize(
    "names",
    [
        ("02-21.10way.clean", "22.auto.clean", "23.auto.clean"),
        ("wsj_2-21.mrg", "wsj_22.mrg", "wsj_23.mrg"),
        ("train/a.mrg", "valid/a.mrg", "test/a.mrg"),
    ],
)
def test_the_penn_treebanks_usual_names_are_its_splits(tmp_path, names):
    write(tmp_path, {name: f"(S {'(NN a) ' * size})" for size, name in enumerate(names, start=2)})
    assert load(tmp_path, "brackets") == ({"train": [2], "dev": [3], "test": [4]}, [])


def test_withheld_words_are_refused_or_counted(tmp_path):
    write(tmp_path, {f"{split}.conllu": chains(3, 4, word="_") for split in ("train", "dev", "test")})
    with pytest.raises(InputError, match=r"2 of the 2 train sentences have _ for every word.*licence"):
        load(tmp_path)
    write(
        tmp_path, {"train.conllu": chains(2, word="_") + chains(3), "dev.conllu": chains(4), "test.conllu": chains(5)}
    )
    assert load(tmp_path)[1][0].startswith("1 sentences have _ for every word")


def test_a_long_test_sentence_is_scored_and_inspect_parses_nothing(tmp_path, monkeypatch):
    write(tmp_path, {"train.conllu": chains(3, 4, 5), "dev.conllu": chains(2), "test.conllu": chains(320)})
    task = f"task={{format: conllu, path: {tmp_path}}}"
    space = tiny_space(task, "grid={model: [transition-parser]}", "embeddings={A: {learn: 4}}", "samples=1")
    snapshot = run_here(space, tmp_path / "out")
    (trial,) = snapshot.confirmations(snapshot.plan.cells[0])
    assert stored_predictions(read_study(tmp_path / "out"), snapshot, trial)["label"].tolist() == [320]
    monkeypatch.setattr(pipelines, "pipeline", None)
    monkeypatch.setattr(annotation, "propose", None)
    brackets = [f"task={{format: brackets, path: {tmp_path}, tags: predicted}}", "grid={model: [pcfg]}"]
    for changes in (brackets, ["grid={model: [su-rnn], views: [A]}"]):
        sets = [word for change in ("search=null", "fixed=null", *changes) for word in ("--set", change)]
        assert "examples" in invoke("inspect", "data", "demo", *sets).stdout
