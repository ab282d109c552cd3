"""Write an ONNX graph one operator at a time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

OPSET = 20
_IR_VERSION = 9
_PAGE = 4096
"""Weights of this many bytes or more go into a file beside the graph, each at a page's start, to be mapped from it."""
Shape = Sequence[int | str]


class Unsupported(Exception):
    """A part of a model has no graph. The message names the part."""


class Graph:
    """A value is its name. Wherever one is expected, a tensor, an array or a number becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._constants: dict[str, np.ndarray] = {}

    def input(self, name: str, dtype: type, shape: Shape) -> str:
        self._inputs[name] = _declared(name, dtype, shape)
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Add an operator that has several outputs."""
        names = [f"{kind}_{len(self._nodes)}_{number}" for number in range(outputs)]
        self._nodes.append(helper.make_node(kind, [self.value(each) for each in inputs], names, **attributes))
        return names

    def value(self, given: Any) -> str:
        if isinstance(given, str):
            return given
        if isinstance(given, Tensor):
            given = given.detach().numpy()
        name = f"constant_{len(self._constants)}"
        self._constants[name] = np.asarray(given, np.float32 if isinstance(given, float) else None)
        return name

    def cast(self, value: str, dtype: type = np.float32) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def join(self, values: Sequence[str]) -> str:
        """Lay values side by side along their last axis."""
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=-1)

    def linear(self, value: str, layer: nn.Linear) -> str:
        product = self.op("MatMul", value, layer.weight.T)
        return product if layer.bias is None else self.op("Add", product, layer.bias)

    def normalize(self, value: str) -> str:
        """Give each vector, along the last axis, unit length."""
        return self.op("Div", value, self.op("Max", self.op("ReduceL2", value, [-1]), 1e-12))

    def steps(self, value: str) -> str:
        """Return 0, 1, 2, … for each place along the second axis of a value."""
        return self.op("Range", 0, self.op("Gather", self.op("Shape", value), 1), 1)

    def sequential(self, value: str, module: nn.Module) -> str:
        """Apply dense layers and activations, however they are nested."""
        if isinstance(module, nn.Sequential):
            for part in module:
                value = self.sequential(value, part)
            return value
        if isinstance(module, nn.Linear):
            return self.linear(value, module)
        kind = {nn.Identity: "Identity", nn.ReLU: "Relu", nn.Sigmoid: "Sigmoid", nn.Tanh: "Tanh"}.get(type(module))
        if kind is None:
            raise Unsupported(f"the activation {type(module).__name__}")
        return self.op(kind, value)

    def save(self, path: Path, outputs: Mapping[str, tuple[str, type, Shape]]) -> None:
        """Write the graph. Each output has a name, and then its value, its type and its shape."""
        naming = [helper.make_node("Identity", [value], [name]) for name, (value, _, _) in outputs.items()]
        results = [_declared(name, dtype, shape) for name, (_, dtype, shape) in outputs.items()]
        constants = self._store_constants(path.with_name(f"{path.name}.data"))
        graph = helper.make_graph(self._nodes + naming, path.stem, list(self._inputs.values()), results, constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION, producer_name="compalign-ray"
        )
        path.write_bytes(model.SerializeToString())

    def _store_constants(self, path: Path) -> list[onnx.TensorProto]:
        path.unlink(missing_ok=True)
        tensors = []
        for name, array in self._constants.items():
            if array.nbytes < _PAGE:
                tensors.append(numpy_helper.from_array(array, name))
                continue
            with path.open("ab") as file:
                file.write(bytes(-file.tell() % _PAGE))
                place = {"location": path.name, "offset": file.tell(), "length": array.nbytes}
                file.write(array.tobytes())
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=dtype, data_location="EXTERNAL")
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
        return tensors


def _declared(name: str, dtype: type, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), list(shape))
