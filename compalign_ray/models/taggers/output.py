"""From a score for each tag of each row to probabilities and a loss: row by row, or through a linear-chain CRF."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.settings import Settings, flag, setting
from compalign_ray.models.taggers.frames import TaggedBatch


@dataclass(frozen=True, kw_only=True)
class CrfSettings(Settings):
    crf: bool = setting(False, flag)


class Softmax(nn.Module):
    """Each row's tag is a question of its own. `allowed` says which tag may follow which, as `Tagging.moves` does."""

    allowed: Tensor

    def __init__(self, allowed: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("allowed", torch.from_numpy(allowed), persistent=False)

    def forward(self, scores: Tensor, batch: TaggedBatch) -> Tensor:
        """Return the log-probabilities of each row's tags."""
        is_first = batch.texts.tensor(batch.frames.row_positions).unsqueeze(1) == 0
        return scores.masked_fill(is_first & ~self.allowed[-1, :-1], -torch.inf).log_softmax(1)

    def loss(self, scores: Tensor, batch: TaggedBatch) -> Tensor:
        """Return the negative log-likelihood of the batch's tags, divided by its rows."""
        return batch.loss(scores)


class Crf(Softmax):
    """A sequence of tags scores the sum of its rows' scores and of its moves' (Lafferty et al. 2001).

    Its probabilities are the marginals. The sums over sequences run on the host, also when the model is on a GPU.
    """

    def __init__(self, allowed: np.ndarray, pace: float) -> None:
        super().__init__(allowed)
        self.pace = pace
        """The moves' scores are this many times their weights, and so learn this many times as fast under Adam."""
        self.weight = nn.Parameter(torch.zeros(allowed.shape))

    @property
    def moves(self) -> Tensor:
        return (self.pace * self.weight).masked_fill(~self.allowed, -torch.inf)

    def forward(self, scores: Tensor, batch: TaggedBatch) -> Tensor:
        return _sums(scores, self.moves, batch.frames.bounds)[1].log()

    def loss(self, scores: Tensor, batch: TaggedBatch) -> Tensor:
        frames = batch.frames
        moves = self.moves
        taken = batch.texts.tensor(moves_taken(frames.tags, frames.bounds, scores.shape[1]))
        true_score = scores.gather(1, batch.labels.unsqueeze(1)).sum() + moves.flatten().index_select(0, taken).sum()
        return (_LogPartition.apply(scores, moves, frames.bounds) - true_score) / len(scores)


def moves_taken(tags: np.ndarray, bounds: np.ndarray, classes: int) -> np.ndarray:
    """Return the moves that some frames' tags make, as places in the flattened matrix of moves."""
    path = np.insert(tags.astype(np.int64), bounds, classes)
    return path[:-1] * (classes + 1) + path[1:]


def _sums(scores: Tensor, moves: Tensor, bounds: np.ndarray) -> list[Tensor]:
    """Return log Z, the marginals, and the expected count of each move."""
    from compalign_ray.models.kernels.chain import sum_over_frames

    sums = sum_over_frames(scores.detach().cpu().contiguous().numpy(), bounds, moves.detach().cpu().numpy())
    return [torch.as_tensor(part, dtype=scores.dtype, device=scores.device) for part in sums]


class _LogPartition(torch.autograd.Function):
    """The sum of the frames' log Z. Its slopes are the marginals and the expected counts of the moves."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, moves: Tensor, bounds: np.ndarray) -> Tensor:
        log_z, *slopes = _sums(scores, moves, bounds)
        ctx.save_for_backward(*slopes)
        return log_z

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        marginals, counts = ctx.saved_tensors
        return grads[0] * marginals, grads[0] * counts, None
