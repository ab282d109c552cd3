"""Open the files of the graphs, and run them with ONNX Runtime."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

GRAPHS = "graphs"
"""The folder, within an export, of all that was made for ONNX Runtime."""
SETTINGS = "settings.json"
KNOWN_WORDS = "known-words.json"
TOKEN_RULES = "tokeniser.json"


@dataclass(frozen=True)
class Graphs:
    """The folder of the graphs. With 0 `threads`, each graph uses every core."""

    folder: Path
    threads: int = 0

    def session(self, name: str) -> Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]:
        """Load a graph as a function from its inputs to its outputs, both by name."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reports to Microsoft unless told first
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4  # errors are raised anyway
        # Several graphs take turns, and the threads of one must not spin while another runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without this, sums of int8 products overflow on an x86 processor that lacks VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        # Both are bytes, since a path that is given as a string has to be UTF-8.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", bytes(self.folder))
        slow = ["SkipLayerNormFusion"]  # which takes four times as long as the operators that it replaces
        graph = self.read(f"{name}.onnx")
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=slow)
        outputs = [value.name for value in session.get_outputs()]
        return lambda inputs: dict(zip(outputs, session.run(outputs, inputs), strict=True))

    def tokenizer(self, name: str) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_buffer(self.read(f"{name}.tokenizer.json"))

    def json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()
