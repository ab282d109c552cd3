"""The peer: the same five models, token by token, on length-sorted, padded batches and `nn.LSTM`.

It is written as a careful user of PyTorch would write it. Batches are sorted so that little is padding,
nothing is packed (several times slower on CPU), Adam is fused, and the discriminator's and the encoders'
steps share one forward pass. On a GPU it can run in float16, and never waits for the card within an epoch.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from compalign_ray.models.views import COMMON_NORM

MODELS = ["lstm-classify", *(f"align-{a}-{b}" for a in ("embed", "attention") for b in ("shared", "separate"))]
Padded = tuple[Tensor, Tensor, Tensor, Tensor]


def scaled(matrices: dict[str, Tensor], median_norms: dict[str, float]) -> list[Tensor]:
    return [matrix * (COMMON_NORM / median_norms[name]) for name, matrix in matrices.items()]


def sorted_batches(examples, size: int, device: torch.device) -> list[Padded]:
    """Token ids (longest, texts), a mask, labels, and the ids that are not padding."""
    lengths, starts = examples.lengths[:, 0], examples.starts[:, 0]
    batches = []
    for rows in np.split(np.argsort(lengths, kind="stable"), range(size, len(lengths), size)):
        mask = np.arange(lengths[rows].max()) < lengths[rows, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([examples.tokens[starts[r] : starts[r] + lengths[r]] for r in rows])
        arrays = (ids.T.copy(), mask.T.copy(), examples.labels[rows], ids.T[mask.T])
        batches.append(tuple(torch.from_numpy(array).to(device) for array in arrays))
    return batches


class Block(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, hidden, bidirectional=True)
        self.attention = nn.Linear(2 * hidden, heads, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        states, (h, c) = self.lstm(x)
        weights = self.attention(states).masked_fill(~mask.unsqueeze(2), -torch.inf).softmax(0)
        attended = torch.bmm(weights.permute(1, 2, 0), states.transpose(0, 1)).flatten(1)
        return attended, torch.cat([attended, *h, *c], 1)


class PlainModel(nn.Module):
    def __init__(self, name: str, matrices: list[Tensor], hidden=128, latent=128, heads=4, classes=2) -> None:
        super().__init__()
        views, width = len(matrices), matrices[0].shape[1]
        self.by_word, self.by_text = "embed" in name, "attention" in name
        self.tables = matrices if self.by_word or self.by_text else [torch.cat(matrices, 1)]
        copies = views if name.endswith("separate") else 1
        self.encoders = nn.ModuleList(nn.Linear(width, latent) for _ in range(copies * self.by_word))
        if self.by_text:
            self.blocks = nn.ModuleList(Block(width, hidden, heads) for _ in range(copies))
        else:
            self.blocks = nn.ModuleList([Block(views * (latent if self.by_word else width), hidden, heads)])
        self.head = nn.Linear((heads + 2) * 2 * hidden * (views if self.by_text else 1), classes)
        self.discriminator = nn.Linear(heads * 2 * hidden if self.by_text else latent, views + 1)

    def _views(self, ids: Tensor, modules: nn.ModuleList, *more: Tensor) -> list:
        vectors = [nn.functional.embedding(ids, table) for table in self.tables]
        return [modules[i % len(modules)](view, *more) for i, view in enumerate(vectors)]

    def latents(self, ids: Tensor, mask: Tensor, tokens: Tensor) -> Tensor:
        if self.by_word:
            return torch.stack(self._views(tokens, self.encoders))
        return torch.stack([attended for attended, _ in self._views(ids, self.blocks, mask)])

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        if self.by_word:
            return self.head(self.blocks[0](torch.cat(self._views(ids, self.encoders), 2), mask)[1])
        return self.head(torch.cat([root for _, root in self._views(ids, self.blocks, mask)], 1))


class PlainTrainer:
    def __init__(self, model: PlainModel, lr: float = 1e-3, consensus_rate: float = 0.03, half: bool = False) -> None:
        self.autocast = partial(torch.autocast, model.head.weight.device.type, torch.float16, enabled=half)
        self.scaler = torch.amp.GradScaler(model.head.weight.device.type, init_scale=1024, enabled=half)
        self.model, self.consensus = model, model.by_word or model.by_text
        trained = [p for name, p in model.named_parameters() if not name.startswith("discriminator")]
        encoders = model.encoders if model.by_word else model.blocks
        self.classifier = torch.optim.Adam(trained, lr, fused=True)
        self.discriminator = torch.optim.Adam(model.discriminator.parameters(), lr, fused=True)
        self.encoders = torch.optim.Adam(encoders.parameters(), lr * consensus_rate, fused=True)

    def _step(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        self.scaler.scale(loss).backward(inputs=optimizer.param_groups[0]["params"])
        self.scaler.step(optimizer)
        optimizer.zero_grad()

    def step(self, batch: Padded) -> None:
        ids, mask, labels, tokens = batch
        self.model.train()
        # Autocast keeps its copies of the weights until its block ends, so no block spans an optimizer's step.
        if self.consensus:
            with self.autocast():
                latents = self.model.latents(ids, mask, tokens)
                seen = torch.cat([latents.detach(), 2**0.5 * torch.randn_like(latents[:1])])
                loss = -self.model.discriminator(seen).transpose(1, 2).log_softmax(1).diagonal().mean()
            self._step(self.discriminator, loss)
            with self.autocast():
                loss = -self.model.discriminator(latents).transpose(1, 2).log_softmax(1).mean()
            self._step(self.encoders, loss)
        with self.autocast():
            loss = cross_entropy(self.model(ids, mask), labels)
        self._step(self.classifier, loss)
        self.scaler.update()

    @torch.inference_mode()
    def score(self, batches: list[Padded]) -> float:
        self.model.eval()
        with self.autocast():
            hits = [self.model(ids, mask).argmax(1) == labels for ids, mask, labels, _ in batches]
        return torch.cat(hits).float().mean().item()
