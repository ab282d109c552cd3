"""The parsers' algorithms and equations, against plain statements of them."""

import math
from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.readers import conllu
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.models.parsers import arc_standard
from compalign_ray.models.parsers.arc_standard import NULL, ROOT, Configurations, lifted, oracle
from compalign_ray.models.parsers.candidates import CHAIN, END, LEFT, PAIR, RIGHT, START
from compalign_ray.models.parsers.grammar import Grammar
from compalign_ray.models.parsers.k_best import propose
from compalign_ray.models.parsers.merging import best_merges
from compalign_ray.preparation.prepare import prepare
from compalign_ray.progress import SILENT
from tests.support import DATA, needs_data
from tests.treebanks import treebank_space


@st.composite
def dependency_trees(draw):
    order = draw(st.permutations(range(draw(st.integers(1, 9)))))
    heads = {word: draw(st.sampled_from(order[:n])) if n else -1 for n, word in enumerate(order)}
    return [heads[word] for word in range(len(order))]


def projective(heads):
    arcs = [sorted(arc) for arc in enumerate(heads)]
    return not any(a < c < b < d for (a, b), (c, d) in product(arcs, repeat=2))


def is_tree(heads):
    return heads.count(-1) == 1 and len(conllu.downwards(heads)) == len(heads)


def rebuilt(trees):
    lengths, heads = np.array([len(tree) for tree in trees]), np.concatenate(trees)
    relations = np.arange(len(heads)) % 5
    table, state = oracle(lengths, heads, relations), Configurations(lengths)
    for step in range(2 * lengths.max()):
        rows = state.unfinished()
        moves = table[2 * (state.ends - lengths)[rows] + step, -1]
        assert state.allowed(rows)[np.arange(len(rows)), arc_standard.split_move(moves)[0]].all()
        state.make(rows, moves)
    return not len(state.unfinished()) and np.array_equal(state.arcs().T, [heads, relations])


@given(st.lists(dependency_trees(), min_size=1, max_size=4))
def test_lifting_makes_trees_projective_and_the_oracle_rebuilds_them(trees):
    flat = [lifted(tree) for tree in trees]
    assert all(is_tree(new) and projective(new) for new in flat)
    assert [new == old for new, old in zip(flat, trees, strict=True)] == [projective(old) for old in trees]
    assert rebuilt(flat)


@needs_data
@pytest.mark.slow
def test_the_oracle_rebuilds_every_projective_training_tree_of_ewt():
    splits = load_corpus(TaskSpec(format="conllu", path=str(DATA / "ud-ewt")), 0, SILENT).splits
    assert [len(rows) for rows in splits.values()] == [12_543, 2001, 2077]
    trees = [tree for tree in splits["train"]["heads"].to_pylist() if projective(tree)]
    assert len(trees) > 12_000
    assert rebuilt(trees)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_any_allowed_moves_give_chen_and_mannings_features_and_end_in_a_tree(lengths, rng):
    state = Configurations(np.array(lengths))
    plain = [([ROOT], list(range(end - n, end))) for n, end in zip(lengths, state.ends, strict=True)]
    arcs = {}

    def child(head, side, rank):
        children = (c for c, (h, _) in arcs.items() if h == head >= 0 and (c > head) == side)
        return [*sorted(children, reverse=side), NULL, NULL][rank]

    while len(rows := state.unfinished()):
        moves = []
        for row, features, allowed in zip(rows, state.features(rows), state.allowed(rows), strict=True):
            stack, buffer = plain[row]
            words = [*stack[::-1], NULL, NULL][:3] + [*buffer, NULL, NULL, NULL][:3]
            for s in words[:2]:
                words += [child(s, side, rank) for rank in (0, 1) for side in (False, True)]
                words += [child(child(s, side, 0), side, 0) for side in (False, True)]
            assert features.tolist() == words + [arcs.get(word, (0, -1))[1] for word in words[6:]]
            kind, name = rng.choice(np.flatnonzero(allowed)), rng.randrange(3)
            moves.append(kind and 2 * name + kind)
            if kind == arc_standard.SHIFT:
                stack.append(buffer.pop(0))
            else:
                dependent = stack.pop(-2 if kind == arc_standard.LEFT else -1)
                arcs[dependent] = stack[-1], name
        state.make(rows, np.array(moves))
    assert all(is_tree(heads.tolist()) for heads in np.split(state.arcs()[:, 0], state.ends[:-1]))


def model_and_batch(folder, kind, *changes):
    space = treebank_space(folder, kind, *changes)
    trainer = prepare(space, SILENT).variants["given"].learner(space.cells[0].trials[0])
    model, batch = trainer.model.double(), next(trainer.task.batches("train", np.random.default_rng(0)))
    for value in model.parameters():
        value.data += 0.2 * torch.randn_like(value)
    words = model.fusion(model.views(batch.texts))[batch.texts.index]
    return model, batch, torch.cat([model.words(words), model.tags(torch.tensor(batch.syntax.tags))], dim=1)


def assert_same_with_gradients(model, ours, plain):
    assert_close(ours, plain)
    parameters = list(model.parameters())
    assert_close(*(torch.autograd.grad(loss, parameters, materialize_grads=True) for loss in (ours, plain)))


@pytest.mark.parametrize(("name", "f"), [("cube", lambda x: x * x * x), ("tanh", torch.tanh), ("relu", torch.relu)])
@pytest.mark.slow
def test_the_transition_parser_is_one_layer_over_its_joined_features(name, f, tmp_path):
    model, batch, tokens = model_and_batch(tmp_path, "conllu", f"fixed.activation={name}")
    weights = [w.view(len(w), -1, model.hidden).transpose(0, 1).flatten(0, 1) for w in (model.W_words, model.W_labels)]
    losses = []
    for start, row in zip(np.repeat(batch.texts.bounds[:-1], 2 * batch.texts.lengths), batch.moves, strict=True):
        x = [tokens[start + n] if n >= 0 else model.null_and_root[n] for n in row[:18]]
        x += [model.labels[n + 1] for n in row[18:30]]
        losses.append(-model.W_2(f(torch.cat(x) @ torch.cat(weights) + model.b)).log_softmax(0)[row[30]])
    assert_same_with_gradients(model, model.loss(batch).value, torch.stack(losses).mean())


def test_a_parser_that_has_diverged_still_gives_trees(tmp_path):
    model, batch, _ = model_and_batch(tmp_path, "conllu")
    model.b.data[:] = math.nan
    assert all(is_tree(heads.tolist()) for heads in np.split(model.predict(batch)[:, 0], batch.texts.bounds[1:-1]))


@pytest.mark.parametrize("name", ["cvg", "cvg-tied"])
@pytest.mark.slow
def test_the_reranker_scores_each_candidate_as_a_tree_of_its_own(name, tmp_path):
    model, batch, tokens = model_and_batch(tmp_path, "brackets", f"grid.model=[{name}]", "fixed.k_best=4")
    candidates, true, losses = batch.candidates, set(map(tuple, batch.syntax.brackets.tolist())), []

    def visit(sentence, number):
        node = candidates.nodes[candidates.starts[sentence] + number]
        errors = sum(
            -1 if (sentence, *node[[START, END]], c) in true else 1 for c in model.chains[node[CHAIN]] if c >= 0
        )
        if node[LEFT] < 0:
            return model.leaf(tokens[batch.texts.bounds[sentence] + node[START]]).tanh(), 0, errors
        (b, *left), (c, *right), pair = (
            visit(sentence, node[LEFT]),
            visit(sentence, node[RIGHT]),
            node[PAIR] * (name == "cvg"),
        )
        p = (model.W[pair] @ torch.cat([b, c, torch.ones(1)])).tanh()
        return p, model.v[pair] @ p + left[0] + right[0], errors + left[1] + right[1]

    for sentence, roots in enumerate(candidates.roots):
        _, scores, errors = zip(*(visit(sentence, root) for root in roots), strict=True)
        raised = torch.stack(scores) + torch.tensor(candidates.log_p[sentence]) + model.margin * torch.tensor(errors)
        losses.append(raised.max() - raised[np.argmin(errors)])
    assert max(losses) > 0
    assert_same_with_gradients(model, model.loss(batch).value, torch.stack(losses).mean())


def test_the_scored_parser_scores_each_merge_by_its_own_vector(tmp_path):
    model, batch, tokens = model_and_batch(tmp_path, "brackets", "grid.model=[scored-tree-parser]")
    merges, scores = [np.array([(0, n, n + 1) for n in range(1, length)]) for length in batch.texts.lengths], []
    for p, *words in model.leaf(tokens).tanh().split(batch.texts.lengths.tolist()):
        for word in words:
            p = model.W(torch.cat([p, word])).tanh()
            scores.append(model.w(p)[0])
    ours, _, spans = model.nodes(batch, model.leaves(batch), merges)
    assert_same_with_gradients(
        model, ours[spans[:, 2] - spans[:, 1] > 1].square().sum(), torch.stack(scores).square().sum()
    )


@given(st.lists(st.integers(1, 5), min_size=1, max_size=20), st.integers(0, 99))
def test_one_hypothesis_is_greedy_and_a_wide_beam_finds_the_best_tree(lengths, seed):
    rng = np.random.default_rng(seed)
    leaves, weights = (torch.tensor(rng.normal(size=size)) for size in ((sum(lengths), 3), (6, 4)))
    bonus = rng.normal(size=(len(lengths), 6, 6))

    def compose(a, b):
        both = (torch.cat([a, b], dim=-1) @ weights).tanh()
        return both[..., :3], both[..., 3]

    found = [best_merges(leaves, np.array(lengths), compose, bonus, beam) for beam in (1, 21)]
    for words, sentence_bonus, greedy, best in zip(leaves.split(lengths), bonus, *found, strict=True):

        def merge(a, b, sentence_bonus=sentence_bonus):
            (p, score), span = compose(a[0], b[0]), (a[2][0], b[2][1])
            return p, a[1] + b[1] + float(score) + sentence_bonus[span], span, a[3] | b[3] | {span}

        @cache
        def trees(start, end, words=words):
            splits = range(start + 1, end)
            joined = [merge(a, b) for m in splits for a, b in product(trees(start, m), trees(m, end))]
            return joined or [(words[start], 0, (start, end), set())]

        assert {(a, b) for a, _, b in best} == max(trees(0, len(words)), key=lambda tree: tree[1])[3]
        row = [trees(n, n + 1)[0] for n in range(len(words))]
        for start, _, end in greedy:
            n = np.argmax([merge(a, b)[1] - a[1] - b[1] for a, b in pairwise(row)])
            row[n : n + 2] = [merge(*row[n : n + 2])]
            assert row[n][2] == (start, end)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=5), st.integers(1, 40), st.integers(0, 99))
def test_the_k_best_are_those_of_brute_force(tags, k, seed):
    rng, symbols = np.random.default_rng(seed), range(5)
    rules = [(a, b, c) for b, a, c in product(symbols, (0, 1, 2), symbols) if not a + b + c or rng.random() < 0.15]
    log_p, root = -rng.exponential(size=len(rules)), -rng.exponential(size=5)
    word_tags = np.array([-1, -1, 0, 0, 1])
    grammar = Grammar(
        np.int32(rules), np.float32(log_p), np.arange(len(rules)), np.float32(root), word_tags, np.arange(5)
    )

    @cache
    def trees(start, end, symbol):
        if end - start == 1:
            return [(0, {(start, end, symbol)})] * int(symbol == 0 or word_tags[symbol] == tags[start])
        return [
            (p + left[0] + right[0], {(start, end, a)} | left[1] | right[1])
            for (a, b, c), p in zip(rules, log_p, strict=True)
            for middle in range(start + 1, end)
            if a == symbol
            for left, right in product(trees(start, middle, b), trees(middle, end, c))
        ]

    every = {frozenset(spans): p + root[s] for s in symbols for p, spans in trees(0, len(tags), s)}
    best, count = propose(grammar, [np.array(tags)], k), min(k, len(every))
    ours = [frozenset(map(tuple, best.spans(np.array([rank]))[:, 1:].tolist())) for rank in range(count)]
    assert len(set(ours)) == count
    for scores in (best.log_p[0, :count], [every[tree] for tree in ours]):
        np.testing.assert_allclose(scores, sorted(every.values(), reverse=True)[:count], atol=1e-4)


def test_the_grammar_is_a_distribution_and_can_build_each_training_tree(tmp_path):
    variant = prepare(treebank_space(tmp_path, "brackets"), SILENT).variants["given"]
    grammar, train, chains = variant.grammar, variant.data.splits["train"], variant.shape.inventory.chain_table()
    totals = np.bincount(grammar.rules[:, 0], np.exp(grammar.log_p))[1:]
    np.testing.assert_allclose([*totals[totals > 0], np.exp(grammar.root_log_p).sum()], 1, atol=1e-6)
    found = [train.candidates.spans(np.full(len(train.labels), rank)) for rank in (0, 1)]
    brackets = {(*row[:3], chains[row[3], 0]) for row in np.concatenate(found).tolist()}
    assert brackets >= set(map(tuple, train.syntax.brackets.tolist()))
