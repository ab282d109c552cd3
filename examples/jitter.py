"""A noise of your own, which multiplies. `own-parts.yaml` beside it names it as `jitter:entry`."""

import torch

from compalign_ray.plugin import own_noise


def jitter(vectors, scale):
    return vectors * (1 + scale * torch.randn_like(vectors))


entry = own_noise(jitter, scale=0.3)
