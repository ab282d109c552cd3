"""The term that a head adds for a table's features."""

import torch
from torch.nn.functional import layer_norm

from compalign_ray.models.features import FeatureTerm


def test_it_starts_at_zero_and_then_has_the_value_and_the_gradient_of_its_equation():
    torch.manual_seed(0)
    term = FeatureTerm(6, 4, 3, pace=20)
    logits, roots, features = torch.randn(5, 3), torch.randn(5, 6), torch.rand(5, 4)
    assert torch.equal(term(logits, roots, features), logits)

    layers = (term.direct, term.from_features, term.from_hidden)
    for layer in layers:
        layer.weight.data.normal_(std=0.05)
    w, u, v = ((layer.pace * layer.weight).detach().requires_grad_() for layer in layers)
    expected = logits + features @ w.T + (features @ u.T + term.from_roots(layer_norm(roots, [6]))).relu() @ v.T
    found = term(logits, roots, features)
    torch.testing.assert_close(found, expected)
    gradients = torch.autograd.grad(found.sum(), [layer.weight for layer in layers])
    torch.testing.assert_close(gradients, torch.autograd.grad(expected.sum(), [w, u, v]))
