"""The models that tag tokens, over made-up sentences."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from compalign_ray.encoders.encoder import Request
from compalign_ray.encoders.files import find_folder
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.view import EncoderView
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.models.fusion.choices import FUSIONS
from compalign_ray.models.shards import Shards
from compalign_ray.models.taggers.output import Crf
from compalign_ray.progress import SILENT
from compalign_ray.tasks.examples import Examples
from compalign_ray.tasks.tagging import ROLES, SPANS, TAGS
from compalign_ray.training.crf_fitter import ChainProblem
from compalign_ray.training.setup import build_learner
from tests.encoders.tiny import tiny_encoder
from tests.models.small import MATRICES, SHAPE

pytestmark = pytest.mark.slow
WORDS = ["the", "a", "good", "bad", "not", "word", "film", "was", "Ann", "Oslo"]
TUNED = ["fine-tune", "quick-tune"]


def label_of(words, kind):
    """A name is a span, and a role is the word before or after any predicate."""
    if kind is TAGS:
        return [str(len(word)) for word in words]
    if kind is SPANS:
        inside = [word.istitle() for word in ["", *words]]
        return [f"{'I' if inside[n] else 'B'}-name" if inside[n + 1] else "O" for n in range(len(words))]
    roles = {-1: "B-left", 0: "B-V", 1: "B-right"}
    places = range(len(words))
    return [{"predicate": at, "tags": [roles.get(n - at, "O") for n in places]} for at in places[len(words) % 2 :: 2]]


def sentences_of(count, seed):
    rng = np.random.default_rng(seed)
    return [rng.choice(WORDS, rng.integers(2, 8)).tolist() for _ in range(count)]


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    files = find_folder(str(tiny_encoder(tmp_path_factory.mktemp("encoder"), limit=16)), None, SILENT).files()
    return EncoderView(files=files, kind="tokens", layers=(2,), prefix="", max_length=None, may_use_card=False)


def learner_of(model, kind, view=None, dev=None, count=24, **changes):
    """Among the views, A and B are of words, K of tokens in context, T of whole texts, and E is `view`."""
    sentences = {"train": sentences_of(count, 0), "dev": dev or sentences_of(12, 1)}
    classes = kind.tagging.classes([label_of(words, kind) for words in sentences["train"]])
    splits = {}
    for split, rows in sentences.items():
        tokens = np.array([WORDS.index(word) if word in WORDS else 29 for word in chain(*rows)])
        texts = [" ".join(words) for words in rows]
        splits[split] = Examples(
            tokens,
            np.array([[len(words)] for words in rows]),
            np.zeros(len(rows), np.int64),
            frames=kind.tagging.frames([label_of(words, kind) for words in rows], rows, classes),
            text_views={"T": np.array([[len(words), 1, 2] for words in rows], np.float32)},
            token_views={"K": Shards([np.sin(np.outer(tokens, range(7))).astype(np.float16)])},
            pieces={"E": view.pieces(Tokenizer(view.files), texts, paired=False, tagged=rows)} if view else {},
        )
    shape = replace(SHAPE, kind=kind.name, metric=kind.metrics[0], classes=len(classes), token_widths={"K": 7})
    params = {**CATALOGUE[model].defaults, "model": model, "hidden": 8, "latent": 4, "batch_size": 8, "lr_decay": 1}
    if CATALOGUE[model].inputs.views:
        params["views"] = "E" if view else "A+B"
    return build_learner(
        params | changes, 0, shape, splits, MATRICES, torch.device("cpu"), {"E": view and view.network}
    )


@pytest.mark.parametrize(
    ("model", "kind", "changes"),
    [
        ("feature-crf", TAGS, {"C": 3.0}),
        ("feature-crf", SPANS, {}),
        ("feature-crf", ROLES, {"C": 3.0}),
        ("bilstm-tagger", TAGS, {"lr": 0.03, "layers": 0}),
        ("bilstm-tagger", SPANS, {"lr": 0.03, "crf": True}),
        ("bilstm-tagger", ROLES, {"lr": 0.03}),
        ("fine-tune", TAGS, {"lr": 0.005, "decay_epochs": 8, "count": 64}),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_tagger_learns_a_rule_and_its_checkpoint_tags_alike(model, kind, changes, view):
    learner, restored = (learner_of(model, kind, view if model in TUNED else None, **changes) for _ in range(2))
    for epoch in range(1, 2 if model == "feature-crf" else 9):
        dev = learner.advance(epoch).dev
    assert dev.score > 0.9
    restored.restore(learner.dump())
    assert np.array_equal(restored.evaluate("dev").examples["probabilities"], dev.examples["probabilities"])


@pytest.mark.parametrize("model", ["bilstm-tagger", "feature-crf", *TUNED])
def test_a_sentences_tags_depend_on_its_predicate_and_on_no_other_sentence(model, view):
    dev = [*sentences_of(4, 2), WORDS * 2]
    learner = learner_of(model, ROLES, view if model in TUNED else None, dev, count=8, crf=True, C=1.0, layers=2)
    learner.advance(1)
    learner.model.eval()
    with torch.no_grad():
        together, *alone = (
            learner.model.predict(learner.task._batch("dev", np.array(rows), phrases=False)).exp()
            for rows in (range(5), *([number] for number in range(5)))
        )
    assert_close(together, torch.cat(alone), atol=1e-5, rtol=1e-4)
    assert (alone[4][:20] - alone[4][20:40]).abs().max() > 1e-3


CHOICES = [
    *({"fusion": name, "kcca_landmarks": 4, "dcca_steps": 2} for name in FUSIONS),
    {"views": "A+K+L+T", "tune_embeddings": True, "fusion": "consensus-separate", "layers": 2},
    {"input_noise": {"kind": "gumbel", "scale": 0.3}},
    {"input_noise": {"kind": "adversarial", "scale": 0.3}},
]


@pytest.mark.parametrize("changes", CHOICES, ids=str)
def test_every_view_fusion_and_noise_trains_all_of_a_bilstm_tagger(changes):
    learner = learner_of("bilstm-tagger", ROLES, count=8, crf=True, **changes)
    before = {name: value.clone() for name, value in learner.model.named_parameters() if value.requires_grad}
    measures = learner.advance(1).measures
    assert [name for name, value in before.items() if torch.equal(value, learner.model.get_parameter(name))] == []
    assert ("loss/encoders" in measures) == ("latents" in learner.diagnostics()) == ("consensus" in str(changes))
    assert ("loss/unperturbed" in measures) == ("adversarial" in str(changes))


@pytest.mark.parametrize("model", TUNED)
def test_a_tuned_encoder_starts_from_the_frozen_ones_vector_of_every_token_of_a_long_sentence(model, view):
    dev = [["good"], ["Oslo", "\u200b", "unheard-of", "New York"], WORDS * 4]
    learner = learner_of(model, TAGS, view, dev)
    (batch,) = learner.task.batches("dev", None)
    assert batch.pieces[0].window_counts[2] > 3
    (frozen,) = view.encoder().encode([" ".join(words) for words in dev], [Request("tokens")], dev)
    assert np.flatnonzero(~frozen.any(1)).tolist() == [2]
    assert_close(learner.model.eval()._rows(0, batch), torch.from_numpy(frozen).float(), atol=2e-3, rtol=2e-3)


def test_only_the_predicates_pieces_are_marked_and_frozen_layers_read_a_sentence_once(view):
    learner = learner_of("quick-tune", ROLES, view, [["Ann", "was", "good", "a"]])
    upper = learner.model.encoders[0].upper
    seen = []
    for block in (*upper.frozen_blocks, *upper.tuned_blocks):
        block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(0, 1)))
    learner.evaluate("dev")
    frozen, tuned = seen
    assert (len(frozen), len(tuned)) == (8, 16)  # [CLS] a ##n ##n was good a [SEP]
    assert (tuned[:8] != tuned[8:]).any(1).nonzero().flatten().tolist() == [1, 2, 3, 5]


def test_adversarial_noise_reaches_a_tuned_tagger(view):
    noise = {"kind": "adversarial", "scale": 1.0}
    measures = learner_of("quick-tune", ROLES, view, count=8, input_noise=noise, dropout=0.0).advance(1).measures
    assert measures["loss/classifier"] > measures["loss/unperturbed"]


def test_the_baseline_comes_near_the_least_value_of_its_objective():
    learner = learner_of("feature-crf", SPANS)
    model, (batch,) = learner.model, learner.task.batches("train", None)
    problem = ChainProblem.of(model, batch.frames)
    features = torch.from_numpy(problem.rows[1]).long()
    owners = torch.arange(len(model.starts) - 1).repeat_interleave(model.starts.diff())
    crf = Crf(model.allowed_moves(), pace=1.0)
    weight = torch.zeros(len(owners), requires_grad=True)

    def objective():
        table = torch.zeros(len(model.starts), model.classes).index_put((owners, model.tags.long()), weight)
        loss = len(features) * crf.loss(table[features].sum(1), batch)
        value = 0.5 * loss + (weight.square().sum() + crf.weight.square().sum()) / 2
        weight.grad, crf.weight.grad = torch.autograd.grad(value, [weight, crf.weight])
        return value.item()

    weight.data, crf.weight.data = (torch.from_numpy(part).nan_to_num(neginf=0) for part in problem.solve(0.5))
    found = objective()
    for _ in range(100):
        objective()
        for value in (weight, crf.weight):
            value.data -= 0.02 * value.grad
    assert found == pytest.approx(objective(), rel=0.01)


def test_dev_shifts_the_odds_of_outside_only_where_that_raises_its_score():
    task = learner_of("bilstm-tagger", SPANS).task
    true = torch.nn.functional.one_hot(torch.from_numpy(task.splits["dev"].frames.tags).long(), 3)
    timid = (true * 0.3 + torch.tensor([0.7, 0, 0])).log()
    assert task.evaluate("dev", [timid]).score == 1
    assert task.rescaling.shift.tolist() == [-1, 0, 0]
    assert task.evaluate("dev", [(true * 0.9 + torch.tensor([0.1, 0, 0])).log()]).score == 1
    assert not task.rescaling.shift.any()
    assert task.predictions("dev", [timid])[1].sum() == 0
