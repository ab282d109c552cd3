import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from compalign_ray.models.input_noise import RandomNoise, check_input_noise
from tests.models.small import MATRICES, batch_for, batch_of, random_texts, small_model
from tests.models.test_catalogue import CLASSIFIERS, TEXTS, trainer_of
from tests.support import numbers, run_here, tiny_space


@pytest.mark.parametrize(("kind", "skew"), [("gaussian", 0), ("gumbel", 1.14), ("rayleigh", 0.63)])
def test_families_have_one_mean_and_size_and_their_own_shape(kind, skew):
    torch.manual_seed(0)
    vectors = torch.randn(2000, 50) * torch.rand(2000, 1)
    noise = (RandomNoise(kind, 0.4).on_rows(vectors, None) - vectors) / vectors.norm(dim=1, keepdim=True)
    assert noise.mean().item() == pytest.approx(0, abs=1e-3)
    assert noise.square().sum(1).mean().sqrt().item() == pytest.approx(0.4, rel=0.02)
    assert stats.skew(noise.flatten()) == pytest.approx(skew, abs=0.06)


@pytest.mark.parametrize("kind", ["gumbel", "adversarial"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_noise_changes_every_networks_training_and_never_its_predictions(name, kind):
    batch = batch_for(name, TEXTS)
    plain, noisy = (small_model(name, input_noise=check_input_noise(noise))[0] for noise in (None, kind))
    assert torch.equal(plain.eval().predict(batch), noisy.eval().predict(batch))
    losses = [trainer_of(model.train()).step(batch)["loss/classifier"] for model in (plain, noisy)]
    assert losses[1] > losses[0] if kind == "adversarial" else losses[1] != losses[0]


def test_adversarial_training_matches_its_equations():
    texts = random_texts([5, 1, 9])
    model = small_model("bilstm-max", views="A", input_noise={"kind": "adversarial", "scale": 0.5})[0]

    def loss(inputs):
        roots = torch.stack([model.composer.lstm.lstm(x)[0].max(0).values for x in inputs])
        return cross_entropy(model.head.dense(roots), torch.arange(3))

    clean = [MATRICES["A"][text].requires_grad_() for text in texts]
    slopes = torch.autograd.grad(loss(clean), clean)
    moved = [x + 0.5 * x.norm() / np.sqrt(len(x)) * g / g.norm() for x, g in zip(clean, slopes, strict=True)]
    expected = torch.autograd.grad(loss(clean) + loss([x.detach() for x in moved]), list(model.parameters()))
    model.phases()[0].loss(batch_of(texts)).value.backward()
    assert_close([value.grad for value in model.parameters()], list(expected), atol=1e-5, rtol=1e-3)


def test_none_is_the_trial_without_the_key_and_the_families_differ(tmp_path):
    one = ("grid.model=[lstm-classify]", "samples=1", "asha.max_epochs=1", "confirm.seeds=0")
    without = numbers(run_here(tiny_space(*one), tmp_path / "a"))
    snapshot = run_here(tiny_space(*one, "grid.input_noise=[none, gaussian, gumbel, rayleigh]"), tmp_path / "b")
    assert without.items() < numbers(snapshot).items()
    assert len({epochs[0][1] for epochs, _ in numbers(snapshot).values()}) == 4
    assert snapshot.plan.cells[2].name == "lstm-classify A+B input_noise=gumbel(scale=0.3)"
