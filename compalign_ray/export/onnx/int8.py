"""Put an encoder's matrix products and its table of pieces in int8.

Each column of weights has a scale of its own, and so has each piece's state. ONNX Runtime's quantiser takes one scale
for a batch's states, which would make a text's answer depend on the texts beside it.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import CommonSubexpressionEliminationPass
from onnxscript.rewriter import RewriteRule, rewrite

_MAX = 127


def quantised(graph: ir.Model) -> ir.Model:
    """Change a graph in place. A head stays in float32, since its products are `Gemm`."""
    rules = [
        RewriteRule(lambda op, states, matrix: op.MatMul(states, matrix), _product, _is_weights),
        RewriteRule(lambda op, matrix, ids: op.Gather(matrix, ids), _look_up, _is_table_of_pieces),
    ]
    return CommonSubexpressionEliminationPass()(rewrite(graph, rules)).model  # queries, keys and values round once


def _is_weights(_context: Any, matrix: Any, **_: Any) -> bool:
    return matrix.is_initializer() and matrix.dtype == ir.DataType.FLOAT and len(matrix.shape) == 2


def _is_table_of_pieces(context: Any, matrix: Any, ids: Any) -> bool:
    return _is_weights(context, matrix) and ids.is_graph_input() and ids.name.startswith("ids")


def _product(op: Any, states: Any, matrix: Any) -> Any:
    whole, scales = _in_int8(op, matrix, axis=0, unit=_MAX)
    largest = op.Max(op.ReduceMax(op.Abs(states), op.Constant(value_ints=[-1])), op.Constant(value_float=1e-12))
    zero = op.Constant(value=ir.tensor(np.array(128, np.uint8)))
    rounded = op.QuantizeLinear(op.Div(states, largest), op.Constant(value_float=1 / _MAX), zero)
    return op.Mul(op.Mul(op.Cast(op.MatMulInteger(rounded, whole, zero), to=ir.DataType.FLOAT), scales), largest)


def _look_up(op: Any, matrix: Any, ids: Any) -> Any:
    whole, scales = _in_int8(op, matrix, axis=1, unit=1)
    rows = op.Cast(op.Gather(whole, ids), to=ir.DataType.FLOAT)
    return op.Mul(rows, op.Unsqueeze(op.Gather(scales, ids), op.Constant(value_ints=[-1])))


def _in_int8(op: Any, matrix: Any, axis: int, unit: int) -> list[Any]:
    """Return whole numbers, and the scales over `unit` by which they come nearest to the matrix along an axis."""
    values = matrix.const_value.numpy()
    scales = np.abs(values).max(axis, keepdims=True).clip(min=1e-12) / _MAX
    arrays = {"int8": (values / scales).round().astype(np.int8), "scales": scales.ravel() / unit}
    return [op.initializer(ir.tensor(array), name=f"{matrix.name}.{name}") for name, array in arrays.items()]
