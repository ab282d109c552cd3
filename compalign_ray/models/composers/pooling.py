"""Pooling over each text's tokens."""

import math

from torch import Tensor

from compalign_ray.models.batch import Texts


def max_by_text(values: Tensor, texts: Texts) -> Tensor:
    """Return each text's maximum, (texts, width), of its tokens' values, (tokens, width).

    Tokens that tie share the gradient equally. `torch.segment_reduce` gives wrong gradients on ties.
    """
    owners = texts.tensor(texts.owners).unsqueeze(1).expand_as(values)
    lowest = values.new_full((len(texts.lengths), values.shape[1]), -math.inf)
    return lowest.scatter_reduce(0, owners, values, "amax")


def masked_max(values: Tensor, mask: Tensor) -> Tensor:
    """Do the same for padded texts, (texts, time, width), whose mask is true at tokens."""
    return values.masked_fill(~mask.unsqueeze(2), -math.inf).amax(1)


def masked_sum(values: Tensor, mask: Tensor) -> Tensor:
    """Return each text's sum, (texts, width), of its values, (texts, time, width), where the mask is true."""
    return (mask.unsqueeze(1).to(values.dtype) @ values).squeeze(1)
