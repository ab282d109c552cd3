"""Deep CCA (Zhu, §2.5.1): an encoder for each view, trained so that their latents correlate.

The objective is the sum of the canonical correlations of two latents, added over all pairs of views. It is estimated on
batches of words. Linear CCA of the trained latents then gives the fused vector.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import cast

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from compalign_ray.models.fusion.fusions import Fitted, Reduce, total_variance

HIDDEN = 512
BATCH_WORDS = 1024
"""A batch must hold several times as many words as a latent has dimensions, or any two latents seem to correlate."""
LEARNING_RATE = 3e-3


def total_correlation(latents: Sequence[Tensor], ridge: float) -> Tensor:
    """Return the sum of the canonical correlations of each pair of latents, which are (words, width)."""
    whitened = [_whitened(latent.double(), ridge) for latent in latents]
    # The canonical correlations are the singular values of the whitened latents' cross-covariance.
    return torch.stack([torch.linalg.svdvals(a @ b.T).sum() for a, b in combinations(whitened, 2)]).sum()


def _whitened(latent: Tensor, ridge: float) -> Tensor:
    """Return (width, words) with orthonormal rows, but for the ridge."""
    centred = latent - latent.mean(0)
    scatter = centred.T @ centred
    diagonal = (ridge * scatter.diagonal().mean() + 1e-12) * torch.eye(len(scatter))
    # Cholesky's factor whitens as the square root does, and its gradient stays finite where eigenvalues are equal.
    return torch.linalg.solve_triangular(torch.linalg.cholesky(scatter + diagonal), centred.T, upper=False)


class ViewNetwork(nn.Module):
    """Maps a view to its latent through one hidden layer of rectified linear units."""

    first: Tensor
    bias: Tensor
    second: Tensor

    def __init__(self, width: int, latent: int) -> None:
        super().__init__()
        self.register_buffer("first", torch.zeros(width, HIDDEN))
        self.register_buffer("bias", torch.zeros(HIDDEN))
        self.register_buffer("second", torch.zeros(HIDDEN, latent))

    def randomize(self) -> None:
        """Draw the weights as `nn.Linear` does."""
        for weight in (self.first, self.second):
            bound = 1 / math.sqrt(len(weight))
            weight.uniform_(-bound, bound)
        self.bias.zero_()

    def absorb(self, mean: Tensor, spread: float) -> None:
        """Make an encoder of (x − mean) / spread give the same latents for x itself."""
        self.first /= spread
        self.bias -= mean @ self.first

    def forward(self, view: Tensor) -> Tensor:
        return (view @ self.first + self.bias).relu() @ self.second


class DeepCCA(Fitted):
    """Generalised CCA of the latents of two or more views."""

    def __init__(self, widths: Sequence[int], latent: int, *, steps: int, ridge: float) -> None:
        super().__init__()
        self.steps = steps
        self.ridge = ridge
        latent = min(latent, HIDDEN)
        self.encoders = nn.ModuleList(ViewNetwork(width, latent) for width in widths)
        self.width = latent * len(widths)
        self.reduce = Reduce([latent] * len(widths), self.width, whiten=True, ridge=ridge)

    @torch.no_grad()
    def fit(self, vectors: Sequence[Tensor]) -> None:
        views = [view.detach().cpu() for view in vectors]
        # The encoders train on standardised views, so that one learning rate suits views of any size.
        means = [view.mean(0) for view in views]
        spreads = [math.sqrt(total_variance([view]) / view.shape[1]) for view in views]
        # A view that is the same for every word has nothing to fit. An infinite spread makes its encoder ignore it.
        spreads = [spread or math.inf for spread in spreads]
        encoders = cast(Iterable[ViewNetwork], self.encoders)
        for encoder in encoders:
            encoder.randomize()
        self._correlate([(view - mean) / spread for view, mean, spread in zip(views, means, spreads, strict=True)])
        for encoder, mean, spread in zip(encoders, means, spreads, strict=True):
            encoder.absorb(mean, spread)
        self.reduce.fit(self.latents(views), total_variance(views))

    def _correlate(self, views: Sequence[Tensor]) -> None:
        """Maximise the total correlation by Adam. `torch.optim.Adam` would take seconds to import the compiler."""
        weights = [weight.requires_grad_() for weight in self.encoders.buffers()]
        means = [torch.zeros_like(weight) for weight in weights]
        squares = [torch.zeros_like(weight) for weight in weights]
        counts = [torch.zeros(()) for _ in weights]
        for _ in range(self.steps):
            batch = torch.randperm(len(views[0]))[:BATCH_WORDS]
            with torch.enable_grad():
                correlation = total_correlation(self.latents([view[batch] for view in views]), self.ridge)
            gradients = list(torch.autograd.grad(correlation, weights))
            adam(
                weights,
                gradients,
                means,
                squares,
                [],
                counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=LEARNING_RATE,
                weight_decay=0.0,
                eps=1e-8,
                maximize=True,
            )
        for weight in weights:
            weight.requires_grad_(False)

    def latents(self, vectors: Sequence[Tensor]) -> list[Tensor]:
        return [encoder(view) for encoder, view in zip(self.encoders, vectors, strict=True)]

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return self.reduce(self.latents(vectors))
