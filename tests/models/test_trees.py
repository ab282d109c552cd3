"""Each of the lecture's composers against a plain, recursive statement of its equations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import cat, sigmoid, tanh
from torch.testing import assert_close

from compalign_ray.corpora.tokens.structures import left_branching
from compalign_ray.models.batch import Texts
from compalign_ray.models.composers.cnn import SPANS
from compalign_ray.models.trees.forest import CATEGORIES, NONE, Forest
from compalign_ray.models.trees.levels import Levels
from tests.models.small import batch_of, random_texts, small_model

WIDTH = 6
LENGTHS = [[1], [1, 1], [2], [7, 1, 3, 12, 2, 9]]


def tree_rnn(m, node):
    if not node.children:
        return [tanh(m.leaf(node.x))]
    (a,), (b,) = (tree_rnn(m, child) for child in node.children)
    return [tanh(m.W.weight @ cat([a, b]) + m.W.bias)]


def su_rnn(m, node):
    if not node.children:
        return [tanh(m.leaf(node.x))]
    (a,), (b,) = (su_rnn(m, child) for child in node.children)
    W = m.W.view(CATEGORIES, CATEGORIES, len(a), -1)[node.children[0].category, node.children[1].category]
    return [tanh(W @ cat([a, b, a.new_ones(1)]))]


def mv_rnn(m, node):
    if not node.children:
        factors = 0.1 * m.factors(node.x).view(-1, m.width)
        if m.changes and node.word < len(m.changes.weight):
            factors = factors + m.changes.weight[node.word].view(-1, m.width)
        U, V, s = factors[: m.rank].T, factors[m.rank : -1], factors[-1]
        return tanh(m.leaf(node.x)), torch.eye(m.width) + U @ V + torch.diag(s)
    (a, A), (b, B) = (mv_rnn(m, child) for child in node.children)
    return tanh(m.W(cat([B @ a, A @ b]))), m.W_M @ cat([A, B])


def rntn(m, node):
    if not node.children:
        return [tanh(m.leaf(node.x))]
    x = cat([rntn(m, child)[0] for child in node.children])
    return [tanh(torch.stack([x @ (m.scale * m.V[:, k]) @ x for k in range(m.width)]) + m.W(x))]


def deep_tree_rnn(m, node):
    """The node's vector in each layer, the top one first."""
    below, layers = [deep_tree_rnn(m, child)[::-1] for child in node.children], []
    for depth, layer in enumerate(m.layers):
        if not node.children and not depth:
            layers.append(m.leaf(node.x))
            continue
        total = layer.words.bias + (layer.V.weight @ layers[-1] if depth else 0)
        for side, (child, h) in enumerate(zip(node.children, below, strict=True)):
            total = total + (layer.phrases if child.children else layer.words).weight.chunk(2, 1)[side] @ h[depth]
        layers.append(total.relu())
    return layers[::-1]


def tree_lstm(m, node):
    if not node.children:
        i, o, u = m.W(node.x).chunk(3)
        c = sigmoid(i) * tanh(u)
    else:
        (h_left, c_left), (h_right, c_right) = (tree_lstm(m, child) for child in node.children)
        i, o, u, *fs = m.U(cat([h_left, h_right])).chunk(5)
        c = sigmoid(i) * tanh(u) + sigmoid(fs[0]) * c_left + sigmoid(fs[1]) * c_right
        for child, f in zip(node.children, fs, strict=True):
            child.forget = sigmoid(f).mean()
    return sigmoid(o) * tanh(c), c


def child_sum_tree_lstm(m, node):
    states = [child_sum_tree_lstm(m, child) for child in node.children]
    x = node.x if node.x is not None else torch.zeros(WIDTH, dtype=torch.double)
    *iou, f = m.W(x).chunk(4)
    i, o, u = (cat(iou) + m.U(sum((h for h, _ in states), torch.zeros_like(f)))).chunk(3)
    c = sigmoid(i) * tanh(u)
    for child, (h_k, c_k) in zip(node.children, states, strict=True):
        c, child.forget = c + sigmoid(f + m.U_f(h_k)) * c_k, sigmoid(f + m.U_f(h_k)).mean()
    return sigmoid(o) * tanh(c), c


EQUATIONS = [tree_rnn, su_rnn, mv_rnn, rntn, deep_tree_rnn, tree_lstm, child_sum_tree_lstm]


class Node:
    def __init__(self, x, category):
        self.x, self.category, self.children, self.forget = x, category, [], torch.tensor(torch.nan).double()


def random_tree(xs, rng, binary):
    """The nodes, as a `Forest` numbers them, and their parents."""
    nodes = [Node(x, rng.integers(CATEGORIES)) for x in xs]
    parents, row = [NONE] * len(nodes), list(range(len(nodes)))
    while len(row) > 1:
        at = rng.integers(len(row) - 1)
        children = row[at : at + 2]
        if binary:
            nodes.append(Node(None, rng.integers(CATEGORIES)))
            parents.append(NONE)
        parent = len(nodes) - 1 if binary else children.pop(rng.integers(2))
        for child in children:
            parents[child] = parent
            nodes[parent].children.append(nodes[child])
        row[at : at + 2] = [parent]
    return nodes, parents


def composer_of(name, **changes):
    composer = small_model(name, views="A", **changes)[0].composer.double()
    with torch.no_grad():
        for parameter in composer.parameters():
            parameter.normal_(0, 0.4)
    return composer


def assert_same_with_gradients(ours, plain, inputs):
    assert_close(ours, plain)
    weights = torch.randn_like(ours)
    gradients = [torch.autograd.grad((x * weights).sum(), inputs, materialize_grads=True) for x in (ours, plain)]
    assert_close(*gradients)


@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
@pytest.mark.parametrize(("equations", "binary"), [*((each, True) for each in EQUATIONS), (child_sum_tree_lstm, False)])
def test_every_node_and_every_gradient_follows_the_equations(equations, binary, lengths):
    composer, rng = composer_of(equations.__name__.replace("_", "-"), layers=3), np.random.default_rng(len(lengths))
    texts = batch_of(random_texts(lengths)).texts
    vectors = torch.randn(len(texts.words), WIDTH, dtype=torch.double, requires_grad=True)
    trees = [
        random_tree([vectors[i] for i in places], rng, binary) for places in np.split(texts.index, texts.bounds[1:-1])
    ]
    nodes = [node for tree_nodes, _ in trees for node in tree_nodes]
    forest = Forest.of(
        texts.lengths,
        [len(tree_nodes) for tree_nodes, _ in trees],
        np.concatenate([tree_nodes for _, tree_nodes in trees]),
    )
    levels = Levels.of(replace(forest, categories=np.array([n.category for n in nodes])), np.arange(len(nodes)))
    plain = torch.stack([equations(composer, node)[0] for node in nodes])
    ours = composer(vectors, replace(texts, trees=levels)).root
    assert_same_with_gradients(ours, plain, [vectors, *composer.parameters()])
    roots = composer(vectors, replace(texts, trees=replace(levels, read=Levels.of(forest).read))).root
    assert_close(roots, plain[forest.parents == NONE])
    if "lstm" in equations.__name__:
        gates = composer.forget_gates(vectors, texts, levels)[levels.read]
        assert_close(gates, torch.stack([node.forget for node in nodes]), equal_nan=True)


def test_mv_rnn_can_learn_a_matrix_for_each_training_word():
    composer = composer_of("mv-rnn", own_matrices=True)
    last = len(composer.changes.weight) - 1
    words = np.array([3, last, last + 1, 3, 5])
    texts = Texts.of(words, np.array([5]), torch.device("cpu"))
    vectors = torch.randn(len(texts.words), WIDTH, dtype=torch.double, requires_grad=True)
    nodes, parents = random_tree([vectors[place] for place in texts.index], np.random.default_rng(0), binary=True)
    for node, word in zip(nodes, words, strict=False):
        node.word = word
    levels = Levels.of(Forest.of(texts.lengths, [len(nodes)], np.array(parents)))
    ours = composer(vectors, replace(texts, trees=levels)).root[0]
    assert_same_with_gradients(ours, mv_rnn(composer, nodes[-1])[0], [vectors, *composer.parameters()])


def lstm(m, xs):
    cell = m.lstm.lstm
    h = c = xs.new_zeros(m.width)
    for x in xs:
        i, f, u, o = (cell.weight_ih_l0 @ x + cell.bias_ih_l0 + cell.weight_hh_l0 @ h + cell.bias_hh_l0).chunk(4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(u)
        h = sigmoid(o) * tanh(c)
    return h


def cnn(m, xs):
    pooled = []
    for span, filters in zip(SPANS, m.filters, strict=True):
        matrices = filters.weight.chunk(span)
        windows = [sum(W @ xs[t - back] for back, W in enumerate(matrices) if t >= back) for t in range(len(xs))]
        pooled.append(torch.stack(windows).max(0).values)
    return (cat(pooled) + m.bias).relu()


@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
@pytest.mark.parametrize(("equations", "dtype"), [(cnn, torch.double), (lstm, torch.double), (lstm, torch.float)])
def test_the_baselines_follow_their_equations(equations, dtype, lengths):
    """In float32, the LSTM runs in the kernels."""
    composer, texts = composer_of(equations.__name__).to(dtype), batch_of(random_texts(lengths)).texts
    vectors = torch.randn(len(texts.words), WIDTH, dtype=dtype, requires_grad=True)
    plain = torch.stack([equations(composer, vectors[places]) for places in np.split(texts.index, texts.bounds[1:-1])])
    assert_same_with_gradients(composer(vectors, texts).root, plain, [vectors, *composer.parameters()])


def test_su_rnn_starts_by_averaging_its_children():
    matrices = small_model("su-rnn")[0].composer.W
    assert_close(matrices.mean(0), 0.5 * cat([torch.eye(5), torch.eye(5), torch.zeros(5, 1)], 1), atol=0.005, rtol=0)
    assert not torch.equal(matrices[0], matrices[1])


@pytest.mark.slow
def test_a_tree_far_deeper_than_pythons_stack_trains():
    lengths, composer = np.array([3000]), composer_of("tree-lstm")
    trees = Levels.of(Forest.of(lengths, 2 * lengths - 1, np.array(left_branching(3000))))
    texts = replace(Texts.of(np.arange(3000) % 7, lengths, torch.device("cpu")), trees=trees)
    composer(torch.randn(7, WIDTH, dtype=torch.double), texts).root.sum().backward()
    assert len(trees.sizes) == 3000
    assert all(value.grad.isfinite().all() and value.grad.any() for value in composer.parameters())
