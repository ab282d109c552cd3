"""Fusions: several views of a word, each (words, width), become one vector, (words, self.width)."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from compalign_ray.models.views import widen

RIDGE = 1e-3
"""Unless told otherwise, CCA adds this share of a view's mean variance to the diagonal of its covariance."""


class Fusion(nn.Module):
    width: int
    capturable: bool = True
    """Whether a GPU may replay it as part of a graph."""


class Fitted(Fusion):
    """A fusion that is fitted to the training words before training. Its weights are buffers, so they stay fixed."""

    @abstractmethod
    def fit(self, vectors: Sequence[Tensor]) -> None:
        """Set the weights from each view's vectors of the same words. Random draws come from torch's generator."""


def total_variance(vectors: Sequence[Tensor]) -> float:
    """Return the variance of the concatenated views, summed over their dimensions."""
    return sum(float(view.var(0, correction=0).sum()) for view in vectors)


class Concatenate(Fusion):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.width = sum(widths)

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(vectors), dim=1)


class Project(Fusion):
    """x = [E_1(v_1), …, E_n(v_n)], with one linear encoder for each view or one for all (Zhu, §3.2)."""

    def __init__(self, widths: Sequence[int], latent: int, *, shared: bool) -> None:
        super().__init__()
        self.shared, self.latent, self.width = shared, latent, latent * len(widths)
        self.encoders = nn.ModuleList(nn.Linear(w, latent) for w in ([max(widths)] if shared else widths))

    def latents(self, vectors: Sequence[Tensor]) -> list[Tensor]:
        if self.shared:
            return [self.encoders[0](view) for view in widen(vectors)]
        return [encoder(view) for encoder, view in zip(self.encoders, vectors, strict=True)]

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return torch.cat(self.latents(vectors), dim=1)


class Average(Fusion):
    """The mean of the views, each padded to the widest (Coates and Bollegala 2018)."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.width = max(widths)

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return torch.stack(widen(vectors)).mean(0)


class DynamicMeta(Fusion):
    """Dynamic meta-embeddings (Kiela et al. 2018): project each view, then weigh them by a learned attention."""

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.width = width
        self.project = Project(widths, width, shared=False)
        self.attention = nn.Linear(width, 1, bias=False)

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        # (views, words, width)
        projected = torch.stack(self.project.latents(vectors))
        return (self.attention(projected).softmax(0) * projected).sum(0)


class Reduce(Fitted):
    """A fixed linear map of the concatenated views, fitted to the training words before training.

    SVD keeps their principal components. With `whiten`, each view is whitened first, so that the leading
    components are what the views share: generalised CCA in its MAXVAR form.
    """

    mean: Tensor
    basis: Tensor

    def __init__(self, widths: Sequence[int], width: int, *, whiten: bool, ridge: float = RIDGE) -> None:
        super().__init__()
        self.widths, self.width, self.whiten = list(widths), min(width, sum(widths)), whiten
        self.ridge = ridge
        self.register_buffer("mean", torch.zeros(sum(widths)))
        self.register_buffer("basis", torch.zeros(sum(widths), self.width))

    @torch.no_grad()
    def fit(self, vectors: Sequence[Tensor], variance: float | None = None) -> None:
        """Fit the map. The result has this total variance or, by default, that of `vectors`."""
        joined = torch.cat(list(vectors), dim=1).cpu()
        centred = joined - self.mean.copy_(joined.mean(0))
        covariance = (centred.T @ centred).double() / len(joined)
        whitening = torch.eye(len(covariance), dtype=torch.float64)
        if self.whiten:
            blocks = [rows.split(self.widths, 1)[i] for i, rows in enumerate(covariance.split(self.widths))]
            whitening = torch.block_diag(*map(self._inverse_root, blocks))
        components = torch.linalg.eigh(whitening @ covariance @ whitening).eigenvectors.flip(1)[:, : self.width]
        basis = whitening @ components
        # The result is as large as the concatenation, so that one learning rate suits both.
        wanted = covariance.trace() if variance is None else variance
        scale = (wanted / (basis.T @ covariance @ basis).trace().clamp(min=1e-30)).sqrt()
        self.basis.copy_(basis * scale)

    def _inverse_root(self, covariance: Tensor) -> Tensor:
        values, vectors = torch.linalg.eigh(covariance)
        return vectors * (values + self.ridge * values.mean() + 1e-30).rsqrt() @ vectors.T

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return (torch.cat(list(vectors), dim=1) - self.mean) @ self.basis
