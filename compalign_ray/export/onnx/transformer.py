"""The graph of an encoder of BERT's kind, in float32 or with its products in int8."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.export.onnx.graph import Graph, Unsupported


class _Family(NamedTuple):
    """Where a family of encoders keeps its blocks, and where a block keeps its parts."""

    blocks: str = "encoder.layer"
    query: str = "attention.self.query"
    key: str = "attention.self.key"
    value: str = "attention.self.value"
    attended: str = "attention.output.dense"
    attended_norm: str = "attention.output.LayerNorm"
    widen: str = "intermediate.dense"
    narrow: str = "output.dense"
    output_norm: str = "output.LayerNorm"
    activation: str = "hidden_act"
    """The key of the activation's name among the settings."""
    counts_from_padding: bool = False
    """Whether positions are numbered from just above the padding piece's id, which itself takes none."""


_ROBERTA = _Family(counts_from_padding=True)
FAMILIES = {
    "bert": _Family(),
    "electra": _Family(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "mpnet": _ROBERTA._replace(
        query="attention.attn.q",
        key="attention.attn.k",
        value="attention.attn.v",
        attended="attention.attn.o",
        attended_norm="attention.LayerNorm",
    ),
    "distilbert": _Family(
        blocks="transformer.layer",
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        attended="attention.out_lin",
        attended_norm="sa_layer_norm",
        widen="ffn.lin1",
        narrow="ffn.lin2",
        output_norm="output_layer_norm",
        activation="activation",
    ),
}
_ACTIVATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "gelu_pytorch_tanh": ("Gelu", {"approximate": "tanh"}),
    "relu": ("Relu", {}),
}
_MASKED = -1e30
_INT8_MAX = 127.0


def write_transformer(path: Path, transformer: Any, layers: Collection[int], *, int8: bool) -> None:
    """Write a graph from `ids`, `type_ids` and `mask` to `layer_N` for each of `layers`, where 0 is the embeddings."""
    config = transformer.config
    family = FAMILIES.get(config.model_type)
    if family is None or getattr(config, "is_decoder", False):
        raise Unsupported(f"an encoder of the type {config.model_type}, which is none of {', '.join(FAMILIES)}")
    if getattr(config, family.activation) not in _ACTIVATIONS:
        raise Unsupported(f"an encoder with the activation {getattr(config, family.activation)}")
    builder = (_Int8Builder if int8 else _Builder)(transformer, family)
    states = builder.states(max(layers))
    shape = ["texts", "time", config.hidden_size]
    builder.graph.save(path, {f"layer_{layer}": (states[layer], np.float32, shape) for layer in sorted(layers)})


class _Builder:
    def __init__(self, transformer: Any, family: _Family) -> None:
        self.transformer = transformer
        self.family = family
        self.config = transformer.config
        self.graph = Graph()
        self.ids = self.graph.input("ids", np.int64, ["texts", "time"])

    def states(self, highest: int) -> list[str]:
        """Return the states [texts, time, width] of each layer up to the highest."""
        states = [self._embeddings()]
        bias = self._attention_bias()
        for block in self.transformer.get_submodule(self.family.blocks)[:highest]:
            states.append(self._block(block, states[-1], bias))
        return states

    def affine(self, value: str, weight: Tensor, bias: Tensor) -> str:
        return self.graph.op("Add", self.graph.op("MatMul", value, weight.T), bias)

    def look_up(self, table: Tensor, ids: str) -> str:
        return self.graph.op("Gather", table, ids)

    def _embeddings(self) -> str:
        graph = self.graph
        parts = self.transformer.embeddings
        vectors = self.look_up(parts.word_embeddings.weight, self.ids)
        if hasattr(parts, "token_type_embeddings"):
            type_ids = graph.input("type_ids", np.int64, ["texts", "time"])
            vectors = graph.op("Add", vectors, graph.op("Gather", parts.token_type_embeddings.weight, type_ids))
        if self.family.counts_from_padding:
            counted = graph.cast(graph.op("Not", graph.op("Equal", self.ids, parts.padding_idx)), np.int64)
            positions = graph.op("Add", graph.op("Mul", graph.op("CumSum", counted, 1), counted), parts.padding_idx)
        else:
            positions = graph.steps(self.ids)
        vectors = graph.op("Add", vectors, graph.op("Gather", parts.position_embeddings.weight, positions))
        vectors = self._norm(vectors, parts.LayerNorm)
        if hasattr(self.transformer, "embeddings_project"):  # ELECTRA's embeddings may be narrower than its states
            vectors = graph.linear(vectors, self.transformer.embeddings_project)
        return vectors

    def _attention_bias(self) -> str:
        """Return what is added to the attention's scores [texts, heads, time, time]."""
        graph = self.graph
        mask = graph.input("mask", np.bool_, ["texts", "time"])
        bias = graph.op("Unsqueeze", graph.op("Where", mask, 0.0, _MASKED), [1, 2])
        if self.config.model_type != "mpnet":
            return bias
        encoder = self.transformer.encoder
        reach = self.config.max_position_embeddings
        # [heads, distances]
        table = encoder.relative_attention_bias(encoder.relative_position_bucket(torch.arange(-reach, reach))).T
        steps = graph.steps(self.ids)
        distances = graph.op("Sub", steps, graph.op("Unsqueeze", steps, [1]))
        return graph.op("Add", bias, graph.op("Gather", table, graph.op("Add", distances, reach), axis=1))

    def _block(self, block: Any, states: str, bias: str) -> str:
        graph = self.graph
        family = self.family
        part = block.get_submodule
        attended = self._dense(self._attention(block, states, bias), part(family.attended))
        states = self._norm(graph.op("Add", attended, states), part(family.attended_norm))
        kind, attributes = _ACTIVATIONS[getattr(self.config, family.activation)]
        wide = graph.op(kind, self._dense(states, part(family.widen)), **attributes)
        return self._norm(graph.op("Add", self._dense(wide, part(family.narrow)), states), part(family.output_norm))

    def _attention(self, block: Any, states: str, bias: str) -> str:
        graph = self.graph
        heads = self.config.num_attention_heads
        query, key, value = map(block.get_submodule, (self.family.query, self.family.key, self.family.value))
        scale = (query.out_features // heads) ** -0.5
        weight = torch.cat([query.weight * scale, key.weight, value.weight])
        together = self.affine(states, weight, torch.cat([query.bias * scale, key.bias, value.bias]))
        # [texts, 3 * heads, time, width of a head]
        by_head = graph.op("Transpose", graph.op("Reshape", together, [0, 0, 3 * heads, -1]), perm=[0, 2, 1, 3])
        queries, keys, values = graph.ops("Split", 3, by_head, axis=1, num_outputs=3)
        scores = graph.op("MatMul", queries, graph.op("Transpose", keys, perm=[0, 1, 3, 2]))
        mixed = graph.op("MatMul", graph.op("Softmax", graph.op("Add", scores, bias)), values)
        return graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def _dense(self, value: str, layer: nn.Linear) -> str:
        return self.affine(value, layer.weight, layer.bias)

    def _norm(self, value: str, layer: nn.LayerNorm) -> str:
        return self.graph.op("LayerNormalization", value, layer.weight, layer.bias, epsilon=layer.eps)


class _Int8Builder(_Builder):
    """Each row of weights has a scale of its own, and so has each piece's state.

    The usual single scale for a batch's states would make a text's answer depend on the texts beside it.
    """

    def affine(self, value: str, weight: Tensor, bias: Tensor) -> str:
        graph = self.graph
        whole, scales = _in_int8(weight)
        largest = graph.op("Max", graph.op("ReduceMax", graph.op("Abs", value), [-1]), 1e-12)
        zero = graph.value(np.uint8(128))
        rounded = graph.op("QuantizeLinear", graph.op("Div", value, largest), 1 / _INT8_MAX, zero)
        product = graph.cast(graph.op("MatMulInteger", rounded, whole.T, zero))
        product = graph.op("Mul", product, scales[:, 0] / _INT8_MAX)
        return graph.op("Add", graph.op("Mul", product, largest), bias)

    def look_up(self, table: Tensor, ids: str) -> str:
        graph = self.graph
        whole, scales = _in_int8(table)
        return graph.op("Mul", graph.cast(graph.op("Gather", whole, ids)), graph.op("Gather", scales, ids))


def _in_int8(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return whole numbers, and the scale [rows, 1] by which they come nearest to the matrix."""
    scales = matrix.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / _INT8_MAX
    return (matrix / scales).round().to(torch.int8), scales
