"""Brackets, the lecture's corpora, and the trees that are made for texts."""

import csv
import gzip
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.readers.brackets import parse_brackets
from compalign_ray.corpora.readers.sick import read_sick
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.corpora.tokens.dependencies import Dependencies
from compalign_ray.corpora.tokens.structures import balanced, binarised, given_forest, grow, left_branching
from compalign_ray.errors import InputError
from compalign_ray.models.trees.forest import NONE, WORD_CLASSES, Forest
from compalign_ray.progress import SILENT
from compalign_ray.tasks.examples import Examples, Structure
from compalign_ray.tasks.score import SCORE
from tests.lecture import write_corpus
from tests.support import DATA, needs_data, write_csv

WORDS = st.text("ab,\xa0é<", min_size=1, max_size=3)
NESTED = st.recursive(WORDS, lambda inner: st.tuples(inner, inner), max_leaves=12)
# "the dog bit a man" and its heads
HEADS = [1, 2, NONE, 4, 2]
CLASSES = [WORD_CLASSES.index(name) for name in ("determiner", "noun", "verb", "determiner", "noun")]


def nested(words, parents):
    def below(node):
        children = [below(child) for child, parent in enumerate(parents) if parent == node]
        return (node, words[node]) if node < len(words) else (min(children)[0], tuple(t for _, t in sorted(children)))

    return below(list(parents).index(NONE))[1]


def written(tree, label=""):
    if isinstance(tree, str):
        return f"({label} {tree})" if label else tree
    return f"({label} {' '.join(written(child, label) for child in tree)} )"


def load(kind, path, **options):
    return load_corpus(TaskSpec(format=kind, path=str(path), **options), 0, SILENT)


@given(NESTED, st.sampled_from(["", "3"]))
def test_a_written_tree_reads_back(tree, label):
    read = parse_brackets(written(tree, label), labelled=bool(label))
    assert nested(read.words, read.parents) == tree
    assert set(read.labels) == {label or None}


@given(st.text("() a1", max_size=14), st.booleans())
def test_any_text_gives_one_binary_tree_or_a_reason(text, labelled):
    try:
        tree = parse_brackets(text, labelled=labelled)
    except ValueError:
        return
    assert (len(tree.parents), tree.parents.count(NONE)) == (2 * len(tree.words) - 1, 1)


def test_escapes_flat_phrases_chains_and_deep_trees():
    tree = parse_brackets(r"(4 (1 (2 -LRB-) (3 (0 a\/b)) (2 '')))", labelled=True)
    assert (nested(tree.words, tree.parents), tree.labels) == ((("(", "a/b"), '"'), ["2", "3", "2", None, "4"])
    assert len(parse_brackets("( a " * 5000 + "b" + " )" * 5000, labelled=False).words) == 5001


def test_the_shapes_of_made_trees():
    words = ["the", "dog", "bit", "a", "man"]
    assert nested(words, balanced(5)) == ((("the", "dog"), ("bit", "a")), "man")
    assert nested(words, left_branching(5)) == (((("the", "dog"), "bit"), "a"), "man")
    assert nested(words, binarised(HEADS, CLASSES)) == (("the", "dog"), ("bit", ("a", "man")))
    assert balanced(1) == left_branching(1) == binarised([NONE], [0]) == [NONE]


@given(st.permutations(range(7)), st.randoms(use_true_random=False))
def test_a_binarised_tree_keeps_every_subtree_even_where_arcs_cross(order, rng):
    heads = [NONE] * 7
    for place, token in enumerate(order[1:], start=1):
        heads[token] = order[rng.randrange(place)]
    lengths, bits = np.array([7]), 2 ** np.arange(7)
    plain = Forest.of(lengths, lengths, np.array(heads))
    binary = Forest.of(lengths, 2 * lengths - 1, np.array(binarised(heads, [rng.randrange(8) for _ in heads])))
    assert set(plain.over_tokens(np.add, bits, 0)) <= set(binary.over_tokens(np.add, bits, 0))
    assert np.bincount(binary.parents[binary.parents != NONE])[7:].tolist() == [2] * 6


def grown(structure, roles=None):
    tree = parse_brackets("(1 (3 (2 the) (2 dog)) (0 (2 bit) (4 (2 a) (2 man))))", labelled=True)
    examples = Examples(np.arange(5), np.array([[5]]), np.array([1]), roles)
    parsed = Dependencies(np.array(HEADS), np.array(CLASSES))
    return grow(structure, examples, given_forest([tree], {str(n): n for n in range(5)}), lambda: parsed)


def test_other_trees_take_the_labels_of_the_phrases_that_they_share():
    assert grown(Structure("balanced")).labels.tolist() == [2, 2, 2, 2, 2, 3, NONE, NONE, 1]
    assert grown(Structure("dependency", branching=True)).labels.tolist() == [2, 3, 1, 2, 4]


def test_a_phrase_has_the_category_of_its_head_word():
    categories = grown(Structure("given", categorised=True)).categories[5:]
    assert [(WORD_CLASSES[c // 2], c % 2) for c in categories] == [("noun", 1), ("noun", 1), ("verb", 1), ("verb", 1)]


@pytest.mark.parametrize(
    ("roles", "binary", "head"), [([0, 0, 0, 1, 3], (3, 2), 4), ([0, 0, 1, 2, 3], (2, 3), 2), ([0] * 5, (0, 5), 2)]
)
def test_the_top_is_the_smallest_subtree_that_holds_both_entities(roles, binary, head):
    forest = grown(Structure("given"), np.array(roles))
    assert (forest.firsts[forest.tops[0]], forest.sizes[forest.tops[0]]) == binary
    assert grown(Structure("dependency", branching=True), np.array(roles)).tops[0] == head


@pytest.mark.parametrize("kind", ["sst", "sick", "semeval"])
def test_a_corpus_is_the_same_however_it_was_saved(kind, tmp_path):
    clean = write_corpus(tmp_path / "clean", kind)
    (tmp_path / "windows").mkdir()
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in clean.iterdir():
            archive.write(file, f"inner/{file.name}")
            data = b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
            (tmp_path / "windows" / f"{file.name}.gz").write_bytes(gzip.compress(data))
    assert (
        load(kind, tmp_path / "windows").splits == load(kind, tmp_path / "all.zip").splits == load(kind, clean).splits
    )


@pytest.mark.parametrize(
    ("kind", "name", "line", "message"),
    [
        ("sst", "dev.txt", "(3 (2 a) (3 film)", "line 31: a bracket is not closed"),
        ("sst", "dev.txt", "(3 a) (2 b)", "line 31: more than one tree"),
        ("sst", "dev.txt", "(S (2 a) (3 film))", "line 31: the label 'S' is not one of 0 to 4"),
        ("sick", "SICK_trial.txt", "1\ta\tb\t3,5\tNEUTRAL", "line 32: '3,5' is not a score from 1 to 5"),
        ("sick", "SICK_trial.txt", "1\ta\tb", "line 32: relatedness_score is missing"),
        ("sick", "binary_parses.tsv", "a b\t( a b", "line 6: a bracket is not closed"),
        ("semeval", "TEST_FILE_FULL.TXT", '1\t"<e1>a</e1> b"', "line 121: mark two entities"),
        ("semeval", "TEST_FILE_FULL.TXT", '1\t"<e1>a</e1> <e2>b</e2>"\nCause-Effect', "line 122: 'Cause-Effect' is no"),
    ],
)
def test_a_faulty_line_is_named(kind, name, line, message, tmp_path):
    with (write_corpus(tmp_path, kind) / name).open("a") as file:
        print(line, file=file)
    with pytest.raises(InputError, match=f"{name}, {message}"):
        load(kind, tmp_path)


def test_the_unlabelled_sick_test_file_gives_way_to_the_annotated_one(tmp_path):
    shutil.copy(write_corpus(tmp_path, "sick") / "binary_parses.tsv", tmp_path / "SICK_test.txt")
    assert len(load("sick", tmp_path).splits["test"]) == 30


@pytest.mark.parametrize(("kind", "word"), [("sick", "great"), ("semeval", "know")])
def test_the_quotes_that_a_spreadsheet_adds_are_taken_off(kind, word, tmp_path):
    for path in (folder := write_corpus(tmp_path / kind, kind)).glob("*.[tT][xX][tT]"):
        path.write_text(path.read_text().replace(word, f'"{word}"'))
    clean = load_corpus(task := TaskSpec(format=kind, path=str(folder)), 0, SILENT).splits
    for path in folder.glob("*.[tT][xX][tT]"):
        write_csv(path, [line.split("\t") if line else [] for line in path.read_text().splitlines()], delimiter="\t")
    assert f'"{word}"' in " ".join(clean["train"]["text"].to_pylist())
    assert load_corpus(task, 0, SILENT).splits == clean


def test_the_slices_of_sst(tmp_path):
    lines = ["(1 (2 (3 nice) (2 but)) (1 dull))", "(3 (2 (3 nice) (2 but)) (4 great))", "(1 (2 Not) (3 nice))"]
    (write_corpus(tmp_path, "sst") / "test.txt").write_text("\n".join(lines))
    test = load("sst", tmp_path).splits["test"].to_pydict()
    assert (test["slice X but Y"], test["slice negation"]) == ([True, False, False], [False, False, True])


@needs_data
@pytest.mark.slow
def test_the_real_corpora_have_their_published_sizes():
    def sizes(*arguments, **options):
        return [len(rows) for rows in load(*arguments, **options).splits.values()]

    assert sizes("sst", DATA / "sst") == [8544, 1101, 2210]
    assert sizes("sst", DATA / "sst", target="binary") == [6920, 872, 1821]
    assert sizes("sick", DATA / "sick") == [4500, 500, 4927]
    train, dev, test = sizes("semeval", DATA / "semeval2010-task8")
    assert (train + dev, test) == (8000, 2717)


def test_sick_with_quoted_cells_and_exponents_reads_the_same(tmp_path):
    header = ["pair_ID", "sentence_A", "sentence_B", "relatedness_score"]
    rows = [[1, "A dog, running", 'A "fast" dog', "4.5e+00"], ["", "", "", ""], [2, "A cat", "No cat", "1"]]
    for quoting in (csv.QUOTE_ALL, csv.QUOTE_MINIMAL):
        write_csv(tmp_path / "SICK_train.txt", [header, *rows], delimiter="\t", quoting=quoting)
        found = read_sick(tmp_path, "relatedness").to_pydict()
        assert (found["text"], found["text2"]) == (["A dog, running", "A cat"], ['A "fast" dog', "No cat"])
        assert SCORE.targets(found["label"], []).tolist() == [4.5, 1]
