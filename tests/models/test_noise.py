import numpy as np
import pytest
import torch
from scipy import stats

from compalign_ray.models.fusion.noise import check_noise, draw_noise

SCIPY = {"gaussian": stats.norm, "gumbel": stats.gumbel_r, "rayleigh": stats.rayleigh}


def sample(**noise):
    torch.manual_seed(0)
    return draw_noise(check_noise(noise), torch.zeros(2, 2000, 100), torch.ones(2000) / 2000).numpy().ravel()


@pytest.mark.parametrize("kind", SCIPY)
def test_a_scale_gives_the_family_at_location_zero(kind):
    assert stats.kstest(sample(kind=kind, scale=0.3), SCIPY[kind](scale=0.3).cdf).statistic < 0.005


@pytest.mark.parametrize("kind", SCIPY)
@pytest.mark.parametrize("center", ["location", "mean"])
def test_a_variance_is_the_variance(kind, center):
    drawn, standard = sample(kind=kind, variance=2.0, center=center), SCIPY[kind]()
    assert drawn.var() == pytest.approx(2.0, rel=0.02)
    assert drawn.mean() == pytest.approx(0 if center == "mean" else standard.mean() * 2**0.5 / standard.std(), abs=0.02)
    assert stats.skew(drawn) == pytest.approx(standard.stats("s"), abs=0.05)


def test_matched_noise_has_the_mean_of_the_views_moments_weighted_by_counts():
    torch.manual_seed(0)
    latents = torch.randn(2, 100_000, 3) * torch.tensor([1.0, 3.0])[:, None, None] + torch.tensor([0.0, 5.0, -2.0])
    latents[:, 50_000:] = 99.0
    drawn = draw_noise({"kind": "matched"}, latents, (torch.arange(100_000) < 50_000) / 50_000)
    np.testing.assert_allclose(drawn.mean(0), [0, 5, -2], atol=0.04)
    np.testing.assert_allclose(drawn.var(0), [5, 5, 5], rtol=0.03)


def test_spellings_of_one_noise_are_one_value():
    assert check_noise("gaussian") == check_noise({"variance": 2, "kind": "gaussian", "center": "mean"})
    assert check_noise("none") is check_noise(None) is check_noise({"kind": "none"}) is None
