"""Turn a torch module into an ONNX graph, with torch's own exporter."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, redirect_stderr
from io import StringIO
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import opset20 as op
from onnxscript.function_libs.torch_lib.ops.nn import aten_scaled_dot_product_attention
from torch import Tensor, nn

Tensors = dict[str, Tensor]
Run = Callable[[Tensors], Iterable[Tensor]]
Inputs = Mapping[str, tuple[torch.dtype, list[int | str]]]
"""The type and the shape of each input. A size that may vary is a name."""
_EXAMPLE_SIZES = {"texts": 6, "pairs": 3, "joined_texts": 12, "time": 64, "words": 11, "tokens": 5}
"""Any other size that may vary is 9 while the module is traced."""


class Unsupported(Exception):
    """A part of a model has no graph. The message names the part."""


class _Traced(nn.Module):
    def __init__(self, module: nn.Module, run: Run, inputs: Inputs) -> None:
        super().__init__()
        self.module = module
        self.run = lambda values: list(run(dict(zip(inputs, values, strict=True))))

    def forward(self, values: list[Tensor]) -> list[Tensor]:
        return self.run(values)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Translate the usual case of attention without the exporter's further passes for rows that are all masked."""
    if attn_mask is None or scale is None or enable_gqa or len(key.shape) != 4:
        return aten_scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
    bias = op.Where(attn_mask, 0.0, -1e30) if attn_mask.dtype == ir.DataType.BOOL else attn_mask
    scores = op.Mul(op.MatMul(query, op.Transpose(key, perm=[0, 1, 3, 2])), scale)
    return op.MatMul(op.Softmax(op.Add(scores, bias)), value)


def trace(part: str, module: nn.Module, run: Run, inputs: Inputs, outputs: list[str]) -> ir.Model:
    """Return the graph of `run`, whose weights are `module`'s. If there is none, Unsupported names `part`."""
    examples = [
        torch.ones([_EXAMPLE_SIZES.get(size, 9) if isinstance(size, str) else size for size in shape], dtype=dtype)
        for dtype, shape in inputs.values()
    ]
    axes = [{axis: size for axis, size in enumerate(shape) if isinstance(size, str)} for _, shape in inputs.values()]
    # The exporter's warnings and logs are for torch's developers.
    with ExitStack() as quiet, warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
        quiet.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        try:
            program: Any = torch.onnx.export(
                _Traced(module, run, inputs).eval(),
                (examples,),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=(axes,),
                opset_version=op.version,
                custom_translation_table={torch.ops.aten.scaled_dot_product_attention.default: _attention},
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = " ".join(str(error.__cause__ or error).split())[:200]
            raise Unsupported(f"{part}, which torch's exporter refuses ({cause or 'it has no padded form'})") from None
        return ClearMetadataAndDocStringPass()(program.model).model  # which would name this machine's files
