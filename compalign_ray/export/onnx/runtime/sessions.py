"""Open the files of the graphs, and run them with ONNX Runtime."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

GRAPHS = "graphs"
"""The folder, within an export, of all that was made for ONNX Runtime."""
SETTINGS = "settings.json"
KNOWN_WORDS = "known-words.json"


class Session:
    """One loaded graph."""

    def __init__(self, path: Path, threads: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reports to Microsoft unless told first
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Several graphs take turns, and the threads of one must not spin while another runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without this, sums of int8 products overflow on an x86 processor that lacks VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        # Both are bytes, since a path that is given as a string has to be UTF-8.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", bytes(path.parent))
        self._session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
        self.inputs: list[str] = [value.name for value in self._session.get_inputs()]

    def run(self, outputs: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Compute some outputs. Any input that the graph does not take is left out."""
        return self._session.run(outputs, {name: inputs[name] for name in self.inputs})


@dataclass(frozen=True)
class Graphs:
    """The folder of the graphs. With 0 `threads`, each graph uses every core."""

    folder: Path
    threads: int = 0

    def session(self, name: str) -> Session:
        return Session(self.folder / f"{name}.onnx", self.threads)

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())
