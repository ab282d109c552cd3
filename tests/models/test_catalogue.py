"""What every classifier that the plain trainer fits has to do."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.models.composers import lstm
from compalign_ray.models.fusion import FusionSettings
from compalign_ray.training.accumulation import backward
from compalign_ray.training.trainer import Trainer, TrainerSettings
from compalign_ray.training.update import Update
from tests.models.small import MATRICES, THESIS_MODELS, batch_for, batch_of, random_texts, small_model

CLASSIFIERS = [name for name, entry in CATALOGUE.items() if entry.output == "logits" and entry.learner == "trainer"]
TEXTS = random_texts([5, 1, 40, 3, 8, 2, 17, 6, 6])


def trainer_of(model):
    return Trainer(model, None, TrainerSettings(lr=0.01), seed=0)


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.slow
def test_neighbours_order_and_scoring_parts_change_no_prediction(name, either_path, monkeypatch):
    model = small_model(name, dropout=0.3, input_dropout=0.3)[0].eval()
    alone = torch.cat([model.predict(batch_for(name, [text])) for text in TEXTS])
    assert_close(model.predict(batch_for(name, TEXTS)), alone)
    assert_close(model.predict(batch_for(name, TEXTS[::-1])).flip(0), alone)
    monkeypatch.setitem(lstm.SCORING_TOKENS, "cpu", 10)
    with torch.no_grad():
        assert_close(model.predict(batch_for(name, TEXTS)), alone)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_training_moves_every_weight_and_no_shared_matrix(name):
    model, matrices = (
        small_model(name, views="A+B+L", normalize=True, fusion="dme", tune_embeddings=True, layers=2)[0],
        {k: m.clone() for k, m in MATRICES.items()},
    )
    before = {key: value.clone() for key, value in model.named_parameters()}
    trainer_of(model).step(batch_for(name, TEXTS))
    assert [key for key, value in model.named_parameters() if torch.equal(value, before[key])] == []
    assert_close(MATRICES, matrices, atol=0, rtol=0)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_checkpoint_gives_the_same_predictions_and_holds_no_matrix(name):
    saved, loaded, batch = trainer_of(small_model(name)[0]), trainer_of(small_model(name)[0]), batch_for(name, TEXTS)
    saved.step(batch)
    data = saved.dump()
    loaded.restore(data)
    assert torch.equal(loaded.model.predict(batch), saved.model.predict(batch))
    assert not any(matrix[3].numpy().tobytes() in data for matrix in MATRICES.values())


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if FusionSettings in CATALOGUE[name].settings])
def test_every_composer_takes_consensus_as_its_fusion(name):
    trainer = trainer_of(small_model(name, fusion="consensus-separate")[0])
    assert {"loss/discriminator", "loss/encoders", "loss/classifier"} <= trainer.step(batch_for(name, TEXTS)).keys()


def test_tuning_changes_only_the_rows_that_a_trial_trains_on():
    model = small_model("sum-of-words", views="A", tune_embeddings=True)[0]
    trainer_of(model).step(batch_of([[3, 4], [4, 25]]))
    moved = (model.views.tables[0](torch.arange(len(MATRICES["A"]))) != MATRICES["A"]).any(1)
    assert moved.nonzero().flatten().tolist() == [3, 4]  # 25 is no training word


@pytest.mark.parametrize("name", THESIS_MODELS[1:])
def test_each_step_changes_only_its_own_part(name):
    encoders = "fusion" if "embed" in name else "composers"
    expected = {"discriminator": {"consensus"}, "encoders": {encoders}}
    expected["classifier"] = {encoders, "head"} | ({"composer"} if "embed" in name else set())
    assert [phase.name for phase in small_model(name)[0].phases()] == list(expected)
    for position, (phase, parts) in enumerate(expected.items()):
        trainer = trainer_of(small_model(name)[0])
        trainer.update = Update([trainer.phases[position]], weight_decay=0.0, clip=None)
        before = {key: value.clone() for key, value in trainer.model.named_parameters()}
        trainer.step(batch_of(TEXTS))
        moved = {key for key, value in trainer.model.named_parameters() if not torch.equal(value, before[key])}
        assert moved == {key for key in before if key.split(".")[0] in parts}, phase
        assert all(value.grad is None for value in trainer.model.parameters())


def test_rate_zero_is_the_same_network_without_the_adversarial_step():
    assert [p.name for p in small_model("align-embed-shared", consensus_rate=0.0)[0].phases()] == [
        "discriminator",
        "classifier",
    ]
    assert small_model("align-embed-shared", consensus_rate=0.25)[0].phases()[1].lr_scale == 0.25


def test_a_learned_view_gives_zeros_to_words_that_training_never_saw():
    vectors = small_model("lstm-classify", views="L")[0].views.tables[0](torch.tensor([0, 19, 20, 29]))
    assert (vectors.norm(dim=1) > 0).tolist() == [True, True, False, False]


@pytest.mark.slow
def test_models_and_training_import_nothing_heavier_than_torch():
    code = "import sys, compalign_ray.training.setup, compalign_ray.plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "torch" in loaded
    assert not loaded & {"ray", "spacy", "gensim", "pyarrow", "pydantic", "boto3", "numba", "scipy", "yaml"}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_gradients_are_right_where_words_repeat_and_units_are_dead(name):
    """Equal windows and saturated states tie in a maximum. The slope along a direction has to match the gradient."""
    model = small_model(name)[0].double()
    for view in getattr(getattr(model, "views", None), "tables", ()):
        view.matrix = view.matrix.double()
    batch = batch_for(name, [np.array(text) for text in ([3] * 9, [4, 5] * 6, [7], [8, 8, 8, 2, 8, 8, 8, 8, 8])])
    if batch.text_vectors is not None:
        batch = replace(batch, text_vectors=batch.text_vectors.double())
    with torch.no_grad():
        for key, value in model.named_parameters():
            if key == "composer.bias":  # a third of the convolution's units never fire
                value[::3] = -100
            if "lstm.bias_ih" in key:  # no memory, so that a repeated word repeats its state
                value.view(4, -1)[1] = -1e4
            if "lstm.weight_hh" in key:
                value.zero_()
    phase = model.phases()[-1]
    # Moving the recurrent weights would part the tied states, and the maximum has no slope there.
    moved = [value for key, value in model.named_parameters() if "weight_hh" not in key and "consensus" not in key]
    gradients = torch.autograd.grad(phase.loss(batch).value, moved, materialize_grads=True)
    direction = [torch.randn_like(value) for value in moved]
    step = 1e-6

    @torch.no_grad()
    def loss_after(distance):
        for value, change in zip(moved, direction, strict=True):
            value.add_(change, alpha=distance)
        return phase.loss(batch).value.item()

    slope = (loss_after(step) - loss_after(-2 * step)) / (2 * step)
    expected = sum((gradient * change).sum().item() for gradient, change in zip(gradients, direction, strict=True))
    assert slope == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_a_composers_revision_reaches_its_entry():
    assert [CATALOGUE[name].revision for name in ("cnn", "bilstm-max", "lstm")] == [2, 2, 1]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_clipping_scales_every_gradient_by_the_same_factor(name):
    phase = small_model(name, layers=2)[0].phases()[-1]
    backward(phase, batch_for(name, TEXTS))
    gradients = [parameter.grad for parameter in phase.parameters if parameter.grad is not None]
    halves = [gradient / 2 for gradient in gradients]
    torch.nn.utils.clip_grad_norm_(phase.parameters, torch.nn.utils.get_total_norm(halves).item())
    assert_close(gradients, halves, rtol=1e-3, atol=1e-9)
