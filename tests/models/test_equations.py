import pytest
import torch
from torch.testing import assert_close

from compalign_ray.models.fusion import consensus
from tests.models import reference
from tests.models.small import MATRICES, THESIS_MODELS, batch_of, random_texts, small_model

OPTIONS = {
    "defaults": {},
    "thesis": {"attention": "linear", "readout": "attention", "adversary": "negate", "noise": None},
    "deep": {"layers": 3, "discriminator_layers": 2, "hidden": 16},
    "siamese": {"pairing": "siamese", "hidden": 20},
}


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("name", THESIS_MODELS)
def test_outputs_losses_and_gradients_match_the_plain_equations(name, options, either_path, monkeypatch):
    model, params = small_model(name, **OPTIONS[options])
    texts = random_texts([7, 1, 12, 3, 1, 9, 9, 2])
    labels = torch.arange(4 if options == "siamese" else 8) % 3
    batch = batch_of(texts, labels)

    noise = None
    if "align" in name and options != "thesis":
        drawn = torch.randn_like(model.latents(batch).values[0])
        monkeypatch.setattr(consensus, "draw_noise", lambda *_: drawn)
        noise = drawn[batch.texts.index] if "embed" in name else drawn
    weights = dict(model.named_parameters())
    logits, expected = reference.losses(weights, list(MATRICES.values()), texts, labels, params, noise)

    assert_close(model.predict(batch), logits, atol=1e-5, rtol=1e-4)
    assert {phase.name for phase in model.phases()} == set(expected)
    for phase in model.phases():
        loss = phase.loss(batch).value
        assert_close(loss, expected[phase.name], atol=1e-5, rtol=1e-4)
        wanted = torch.autograd.grad(expected[phase.name], phase.parameters, retain_graph=True)
        assert_close(torch.autograd.grad(loss, phase.parameters), wanted, atol=1e-5, rtol=1e-3)
