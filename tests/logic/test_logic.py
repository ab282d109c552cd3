"""Natural logic, against plain Python sets."""

from itertools import combinations, product

import numpy as np
import pytest

from compalign_ray.corpora.readers.natural_logic import generate_pairs
from compalign_ray.logic import AND, DOWNWARD, NOT, UPWARD, Edit, Relation, infer, join, quantifiers, terms

EQUAL, FORWARD, REVERSE, NEGATION, ALTERNATION, COVER, INDEPENDENT = Relation


def relation(x, y, universe):
    if x <= y or x >= y:
        return EQUAL if x == y else FORWARD if x < y else REVERSE
    disjoint, exhaustive = x.isdisjoint(y), x | y == universe
    return [[INDEPENDENT, COVER], [ALTERNATION, NEGATION]][disjoint][exhaustive]


def subsets(universe):
    return [frozenset(part) for size in range(len(universe) + 1) for part in combinations(universe, size)]


def nested(text):
    return eval(" ".join({"(": "(", ")": "),"}.get(word) or f"'{word}'," for word in text.split()))[0]


def test_the_join_table_is_that_of_all_triples_of_sets():
    universe = frozenset(range(6))
    sets, found = subsets(universe)[1:-1], {pair: set() for pair in product(Relation, repeat=2)}
    table = [[relation(x, y, universe) for y in sets] for x in sets]
    for x, y, z in product(range(len(sets)), repeat=3):
        found[table[x][y], table[y][z]].add(table[x][z])
    assert found == {pair: join(*pair) for pair in found}
    # human ^ nonhuman | man: every man is human. The lecture's table has the converse.
    assert (join(NEGATION, ALTERNATION), join(ALTERNATION, NEGATION)) == ({REVERSE}, {FORWARD})
    assert sum(len(relations) == 1 for relations in found.values()) == 32


def test_projections_are_those_of_maccartney_and_manning():
    assert [NOT[r] for r in Relation] == [EQUAL, REVERSE, FORWARD, NEGATION, COVER, ALTERNATION, INDEPENDENT]
    assert [AND[r] for r in Relation] == [EQUAL, FORWARD, REVERSE, ALTERNATION, ALTERNATION, *[INDEPENDENT] * 2]
    assert [UPWARD[r] for r in Relation] == [EQUAL, FORWARD, REVERSE, *[INDEPENDENT] * 4]
    assert [DOWNWARD[r] for r in Relation] == [EQUAL, REVERSE, FORWARD, *[INDEPENDENT] * 4]


def test_james_dean_did_not_dance_without_pants():
    edits = [
        Edit(EQUAL),  # James Dean: James Byron Dean
        Edit(ALTERNATION),  # refused to: nothing
        Edit(EQUAL),  # did
        Edit(NEGATION),  # n't
        Edit(REVERSE, [NOT]),  # move: dance
        Edit(FORWARD, [DOWNWARD, NOT]),  # blue: nothing
        Edit(FORWARD, [DOWNWARD, NOT]),  # jeans: pants
    ]
    assert [infer(edits[:count]) for count in (2, 4, 7)] == [{ALTERNATION}, {FORWARD}, {FORWARD}]
    assert infer([Edit(FORWARD), Edit(REVERSE)]) == {EQUAL, FORWARD, REVERSE, ALTERNATION, INDEPENDENT}


@pytest.mark.slow
def test_formulas_have_their_truth_tables_relation_and_only_test_is_long():
    worlds = frozenset(subsets("abcdef"))

    def meaning(tree):
        if isinstance(tree, str):
            return frozenset(world for world in worlds if tree in world)
        if tree[0] == "not":
            return worlds - meaning(tree[1])
        return {"and": frozenset.intersection, "or": frozenset.union}[tree[1][0]](meaning(tree[0]), meaning(tree[1][1]))

    rows, longest = generate_pairs("formulas", 0).to_pylist(), {}
    for row in rows[::40]:
        texts = row["text"], row["text2"]
        assert relation(*(meaning(nested(text)) for text in texts), worlds).value == row["label"]
        length = max(sum(word in ("and", "or", "not") for word in text.split()) for text in texts)
        assert row[f"slice length {length}"]
        longest[row["split"]] = max(length, longest.get(row["split"], 0))
    assert longest == {"train": 4, "dev": 4, "test": 12}
    assert len({(row["text"], row["text2"]) for row in rows}) == len(rows)


def test_terms_have_their_sets_relation_and_unseen_ones_follow():
    sets = [frozenset(bit for bit in range(7) if bits >> bit & 1) for bits in terms.draw_sets(np.random.default_rng(3))]
    rows = generate_pairs("terms", 3).to_pylist()
    for row in rows:
        assert relation(sets[int(row["text"][1:])], sets[int(row["text2"][1:])], set(range(7))).value == row["label"]
    assert {row["split"] for row in rows} == {"train", "dev", "test"}
    # 0 ⊏ 1 and 2 ⊐ 1 are seen, so 0 ⊏ 2 follows. 3 # 0 is seen, and says nothing about 3 and 1.
    relations, seen = np.full((4, 4), INDEPENDENT), np.zeros((4, 4), bool)
    relations[0, 1], relations[2, 1], seen[[0, 2, 3], [1, 1, 0]] = FORWARD, REVERSE, True
    assert terms.derivable(relations, seen).tolist() == [[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 1, 0], [1, 0, 0, 1]]


@pytest.fixture(scope="module")
def quantified():
    return generate_pairs("quantifiers", 0).to_pylist()


@pytest.mark.slow
def test_quantified_sentences_have_their_relation_over_every_world(quantified):
    worlds = (np.arange(2**20)[:, None] >> np.arange(20) & 1).astype(bool).reshape(-1, 5, 4)
    worlds = np.packbits(worlds[worlds.any(2).all(1) & worlds.any(1).all(1)], axis=0, bitorder="little")[:-1]

    def kinds(tree, words, count):
        return sorted(words[tree] if isinstance(tree, str) else set(range(count)) - words[tree[1]])

    def truth(text):
        (quantifier, noun), verb = nested(text)
        things, verb = worlds[:, kinds(noun, quantifiers.NOUNS, 5)], kinds(verb, quantifiers.VERBS, 4)
        some, some_not = (np.bitwise_or.reduce(t, axis=(1, 2)) for t in (things[..., verb], np.delete(things, verb, 2)))
        return {"some": some, "no": ~some, "all": ~some_not, "notall": some_not}[quantifier]

    for row in quantified[::60]:
        x, y = truth(row["text"]), truth(row["text2"])
        cases = {case for case, mask in enumerate((x & y, x & ~y, ~x & y, ~x & ~y)) if mask.any()}
        assert relation(cases & {0, 1}, cases & {0, 2}, cases).value == row["label"], row


def test_each_held_out_pair_has_a_sentence_that_training_lacks(quantified):
    seen = {row[side] for row in quantified if row["split"] == "train" for side in ("text", "text2")}
    assert all({row["text"], row["text2"]} - seen for row in quantified if row["split"] != "train")
    assert {row["label"] for row in quantified if row["split"] == "test"} == {each.value for each in Relation}
