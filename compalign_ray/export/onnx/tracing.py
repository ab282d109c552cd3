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
from onnxscript.optimizer import optimize
from torch import Tensor, nn

OPSET = 23
"""The first that has an operator for attention."""
Tensors = dict[str, Tensor]
Run = Callable[[Tensors], Iterable[Tensor]]
Inputs = Mapping[str, tuple[torch.dtype, list[int | str]]]
"""The type and the shape of each input. A size that may vary is a name."""
_EXAMPLE_SIZES = {"texts": 6, "joined_texts": 12, "time": 64, "words": 11, "tokens": 5}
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
                opset_version=OPSET,
                optimize=False,  # its fusion of rotary embeddings gives a graph that cannot run
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = " ".join(str(error.__cause__ or error).split())[:200]
            raise Unsupported(f"{part}, which torch's exporter refuses ({cause or 'it has no padded form'})") from None
        return ClearMetadataAndDocStringPass()(optimize(program.model)).model  # which would name this machine's files
