"""The thesis's equations, one text and one token at a time, on `nn.LSTM`. It shares only weights with the product."""

import torch
from torch import nn


def linear(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def padded(vectors):
    width = max(v.shape[1] for v in vectors)
    return [torch.cat([v, v.new_zeros(len(v), width - v.shape[1])], 1) for v in vectors]


def attentional_lstm(weights, name, x, params):
    """Eq. 3.1 and 3.2. Gives A, and what the classifier reads."""
    lstm = nn.LSTM(x.shape[1], params["hidden"], params["layers"], bidirectional=True)
    lstm_weights = {key: weights[f"{name}.lstm.lstm.{key}"] for key, _ in lstm.named_parameters()}
    H, (h, c) = torch.func.functional_call(lstm, lstm_weights, (x,))
    w = H @ weights[f"{name}.attention.weight"].T
    if params["attention"] == "softmax":
        w = w.softmax(0)
    A = (w.T @ H).flatten()
    return A, torch.cat([A, h[-2], h[-1], c[-2], c[-1]]) if params["readout"] == "full" else A


def encode(weights, vectors, params):
    """One text's root vector, and its latents as (views, items, width)."""
    model, shared = params["model"], params["model"].endswith("shared")
    if model == "lstm-classify":
        return attentional_lstm(weights, "composer", torch.cat(vectors, 1), params)[1], None
    numbered = [(0 if shared else e, v) for e, v in enumerate(padded(vectors) if shared else vectors)]
    if model.startswith("align-embed"):
        x = [linear(weights, f"fusion.encoders.{e}", v) for e, v in numbered]
        return attentional_lstm(weights, "composer", torch.cat(x, 1), params)[1], torch.stack(x)
    blocks = [attentional_lstm(weights, f"composers.{e}", v, params) for e, v in numbered]
    return torch.cat([root for _, root in blocks]), torch.stack([A for A, _ in blocks]).unsqueeze(1)


def discriminate(weights, x, params):
    for layer in range(params["discriminator_layers"]):
        x = linear(weights, f"consensus.discriminator.{2 * layer}", x.relu() if layer else x)
    return x.log_softmax(-1)


def losses(weights, matrices, texts, labels, params, noise=None):
    """The logits, and each phase's loss. `noise` has a row for each token (AlignEmbed) or text."""
    roots, latents = zip(*(encode(weights, [m[text] for m in matrices], params) for text in texts), strict=True)
    if params.get("pairing") == "siamese":
        roots = [torch.cat([u, v, (u - v).abs(), u * v]) for u, v in zip(roots[::2], roots[1::2], strict=True)]
    logits = linear(weights, "head.dense", torch.stack(roots))
    result = {"classifier": -logits.log_softmax(1)[range(len(labels)), labels].mean()}
    if latents[0] is not None:
        real = [discriminate(weights, x, params) for x in torch.cat(latents, 1)]
        seen = real if noise is None else [*real, discriminate(weights, noise, params)]
        result["discriminator"] = torch.stack([-log_p[:, e].mean() for e, log_p in enumerate(seen)]).mean()
        if params["adversary"] == "negate":
            result["encoders"] = torch.stack([log_p[:, e].mean() for e, log_p in enumerate(real)]).mean()
        else:
            result["encoders"] = -torch.stack(real).mean()
    return logits, result
