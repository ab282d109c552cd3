"""The CRF and the decoding against a list of every sequence, and the scores against seqeval."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from compalign_ray import bio
from compalign_ray.metrics import METRICS
from compalign_ray.models.batch import Texts
from compalign_ray.models.taggers.frames import TaggedBatch
from compalign_ray.models.taggers.output import Crf, Softmax
from compalign_ray.tasks.tagging import ROLES, SPANS, TAGS

pytestmark = pytest.mark.slow
NAMES = ["O", "B-a", "I-a", "B-b", "I-b"]
LABELS = [["B-a", "I-a", "O", "B-b"], ["B-b"], ["B-b", "I-b", "I-b"]]


def is_valid(tags):
    return all(tag[0] != "I" or before[2:] == tag[2:] for before, tag in pairwise(["O", *tags]))


def sequences(length, kind):
    every = product(range(len(NAMES)), repeat=length)
    return [list(tags) for tags in every if kind is TAGS or is_valid([NAMES[tag] for tag in tags])]


def batch_of(labels, kind):
    frames = kind.tagging.frames(labels, labels, NAMES)
    texts = Texts.of(frames.words, frames.lengths, torch.device("cpu"))
    return TaggedBatch(texts, torch.from_numpy(frames.tags).long(), frames=frames)


@pytest.mark.parametrize("kind", [TAGS, SPANS], ids=["tags", "spans"])
@pytest.mark.parametrize("size", [1.0, 30.0])
def test_the_crfs_loss_gradients_and_marginals_are_those_of_every_sequence(kind, size):
    torch.manual_seed(0)
    batch = batch_of(LABELS, kind)
    crf = Crf(kind.tagging.moves(len(NAMES)), pace=2.0).double()
    torch.nn.init.normal_(crf.weight)
    scores = (size * torch.randn(len(batch.labels), len(NAMES), dtype=torch.float64)).requires_grad_()

    def total(rows, tags):
        path = [len(NAMES), *tags, len(NAMES)]
        return rows[range(len(tags)), tags].sum() + 2 * crf.weight[path[:-1], path[1:]].sum()

    loss, marginals = 0, []
    for start, stop in pairwise(batch.frames.bounds):
        every = sequences(stop - start, kind)
        totals = torch.stack([total(scores[start:stop], tags) for tags in every])
        loss += (totals.logsumexp(0) - total(scores[start:stop], batch.labels[start:stop].tolist())) / len(scores)
        chosen = torch.nn.functional.one_hot(torch.tensor(every), len(NAMES))
        marginals.append((totals.softmax(0)[:, None, None] * chosen).sum(0))

    assert_close(crf.loss(scores, batch), loss)
    assert_close(*(torch.autograd.grad(value, [scores, crf.weight]) for value in (crf.loss(scores, batch), loss)))
    assert_close(crf(scores, batch).exp(), torch.cat(marginals))


@pytest.mark.parametrize("seed", range(12))
def test_decoding_finds_each_sentences_likeliest_valid_sequence(seed):
    torch.manual_seed(seed)
    batch = batch_of(LABELS, SPANS)
    scores = 3 * torch.randn(len(batch.labels), len(NAMES)) + torch.tensor([0, 0, 3, 0, 3])
    factor = [1.0, 0.1, 5.0][seed % 3]
    expected = []
    for start, stop in pairwise(batch.frames.bounds):
        rows = scores[start:stop].numpy() + np.log([factor, 1, 1, 1, 1])
        expected += max(sequences(stop - start, SPANS), key=lambda tags, rows=rows: rows[range(len(tags)), tags].sum())
    probabilities = Softmax(bio.allowed_moves(len(NAMES)))(scores, batch).exp().numpy()
    assert SPANS.mixing.decide(probabilities, factor).tolist() == expected


@pytest.mark.parametrize("temperature", [0.05, 1, 20])
def test_no_certainty_and_no_temperature_starts_a_sentence_inside_a_span(temperature):
    batch = batch_of(LABELS, SPANS)
    scores = torch.tensor([[-500.0, -400, 500, -500, -500]]).repeat(len(batch.labels), 1)
    probabilities = Softmax(bio.allowed_moves(len(NAMES)))(scores, batch).exp().numpy()
    tags = SPANS.mixing.decide(SPANS.mixing.scaled(probabilities, temperature))
    assert tags.tolist() == [1, 2, 2, 2, 1, 1, 2, 2]


def valid_tags(moves):
    """Make BIO of (type or None, whether to go on with a span of that type)."""
    tags = ["O"]
    for name, goes_on in moves:
        tags.append("O" if name is None else f"{'I' if goes_on and tags[-1][2:] == name else 'B'}-{name}")
    return tags[1:]


def moves(*names):
    return st.tuples(st.sampled_from([None, *names]), st.booleans())


@pytest.mark.filterwarnings("ignore:.*ill-defined")
@given(
    st.lists(st.lists(st.tuples(moves("a", "b", "new", "newer"), moves("a", "b")), min_size=1, max_size=6), min_size=1)
)
def test_the_scores_are_seqevals_also_with_types_that_train_lacks(sentences):
    from seqeval import metrics

    true, found = ([valid_tags(pair[side] for pair in sentence) for sentence in sentences] for side in (0, 1))
    true, found = [*true, ["B-a", "I-a"]], [*found, ["B-a", "I-a"]]
    labels, predictions = (SPANS.tagging.frames(tags, tags, NAMES).tags for tags in (true, found))
    assert METRICS["span-f1"](labels, predictions) == pytest.approx(metrics.f1_score(true, found))
    assert SPANS.mixing.beside(labels, predictions, "span-f1") == pytest.approx(
        {"precision": metrics.precision_score(true, found), "recall": metrics.recall_score(true, found)}
    )
    assert METRICS["token-accuracy"](labels, predictions) == pytest.approx(metrics.accuracy_score(true, found))


def test_a_predicates_own_v_is_no_span():
    label = [{"predicate": 1, "tags": ["B-a", "B-V", "I-V"]}, {"predicate": 2, "tags": ["O", "B-a", "B-V"]}]
    assert ROLES.tagging.classes([label]) == ["O", "B-a", "I-a"]
    frames = ROLES.tagging.frames([label], [["x", "y", "z"]], NAMES)
    assert frames.tags.tolist() == [1, 0, 0, 0, 1, 0]
    assert frames.offsets.tolist() == [-1, 0, 1, -2, -1, 0]
