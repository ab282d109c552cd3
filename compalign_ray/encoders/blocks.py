"""Run the blocks of a transformer like BERT one by one, so that a caller chooses which run, and on which rows."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.arrays import ranges

BLOCKS = {
    "bert": "encoder.layer",
    "camembert": "encoder.layer",
    "distilbert": "transformer.layer",
    "electra": "encoder.layer",
    "mpnet": "encoder.layer",
    "roberta": "encoder.layer",
    "xlm-roberta": "encoder.layer",
}
"""Where each family keeps its blocks. These take a ready mask of four dimensions in every release of transformers 5."""
ROW_PLACES = 64
"""Short texts share rows of at least this many places. Longer rows have less padding, and cost more attention."""
_NEVER = torch.finfo(torch.bfloat16).min


def blocks_of(transformer: Any) -> list[nn.Module]:
    """Return the transformer's blocks, or none if they cannot be run one by one."""
    config = transformer.config
    causal = getattr(config, "is_decoder", False) or getattr(config, "is_causal", False)
    if causal or config.model_type not in BLOCKS:
        return []
    return list(transformer.get_submodule(BLOCKS[config.model_type]))


def embed(transformer: Any, ids: Tensor, type_ids: Tensor | None) -> Tensor:
    """Return the states [batch, time, width] that the first block reads."""
    types = {} if type_ids is None else {"token_type_ids": type_ids}
    states = transformer.embeddings(input_ids=ids, **types)
    # ELECTRA's embeddings may be narrower than its blocks.
    return transformer.embeddings_project(states) if hasattr(transformer, "embeddings_project") else states


def run_padded(transformer: Any, blocks: Sequence[nn.Module], states: Tensor, mask: Tensor) -> Tensor:
    """Run blocks over texts [batch, time, width] that have a row each. No value is looked at."""
    scores = torch.zeros(mask.shape, device=mask.device).masked_fill_(~mask, _NEVER)
    return _run(transformer, blocks, states, scores[:, None, None, :].expand(-1, -1, mask.shape[1], -1))


def run_packed(transformer: Any, blocks: Sequence[nn.Module], states: Tensor, mask: Tensor) -> Tensor:
    """Do as `run_padded`, with several texts in each row, so that the blocks compute almost no padding."""
    lengths = mask.sum(1).numpy()
    rows, starts = _share_rows(lengths)
    shape = (int(rows.max()) + 1, int((starts + lengths).max()))
    # (pieces,) each one's place in the flattened rows
    places = torch.from_numpy(ranges(rows * shape[1] + starts, lengths))
    texts, steps = mask.nonzero(as_tuple=True)
    owners = torch.full((shape[0] * shape[1],), -1).index_copy(0, places, texts).view(shape)
    # [rows, 1, time, time]: a piece attends only to those of its own text
    scores = torch.where(owners[:, None, :, None] == owners[:, None, None, :], 0.0, _NEVER)

    real = texts * mask.shape[1] + steps
    packed = _run(transformer, blocks, _moved(states, real, places, shape), scores)
    return _moved(packed, places, real, mask.shape)


def _share_rows(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's row and its start there. The longest text that is left goes to the emptiest row."""
    count = max(1, int(lengths.sum() // max(lengths.max(), ROW_PLACES)))
    filled = [(0, row) for row in range(count)]
    rows, starts = np.empty((2, len(lengths)), np.int64)
    for text in np.argsort(-lengths, kind="stable"):
        start, row = filled[0]
        rows[text], starts[text] = row, start
        heapq.heapreplace(filled, (start + lengths[text], row))
    return rows, starts


def _moved(states: Tensor, sources: Tensor, targets: Tensor, shape: Sequence[int]) -> Tensor:
    """Move some places of the flattened states into rows of another shape, which are zero elsewhere."""
    moved = states.new_zeros(shape[0] * shape[1], states.shape[2])
    return moved.index_copy(0, targets, states.flatten(0, 1).index_select(0, sources)).view(*shape, -1)


def _run(transformer: Any, blocks: Sequence[nn.Module], states: Tensor, scores: Tensor) -> Tensor:
    """`scores` is what attention adds to its own: [rows, 1, time, time]."""
    inputs = {"attention_mask": scores}
    if transformer.config.model_type == "mpnet":
        inputs["position_bias"] = _relative_bias(transformer.encoder, states.shape[1], states.device)
    for block in blocks:
        output = block(states, **inputs)
        states = output[0] if isinstance(output, tuple) else output
    return states


def _relative_bias(encoder: Any, time: int, device: torch.device) -> Tensor:
    """Return MPNet's bias [1, heads, time, time]. It depends on distances alone, so texts can share a row."""
    steps = torch.arange(time, device=device)
    buckets = encoder.relative_position_bucket(steps - steps.unsqueeze(1))
    return encoder.relative_attention_bias(buckets).permute(2, 0, 1).unsqueeze(0)
