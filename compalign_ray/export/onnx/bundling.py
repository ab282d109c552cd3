"""Copy the code that runs the graphs into an export, and say what it needs."""

import re
from importlib import resources
from pathlib import Path

from compalign_ray.inference.manifest import SCRIPT

SHARED = {
    ".": "arrays bio errors html_table metrics progress",
    "corpora": "row_layout",
    "corpora/features": "coding numbers strays",
    "corpora/readers": "text",
    "corpora/tables": "annotations cells delimited fasttext files folders json_documents json_lines labels parquet "
    "table titles xlsx",
    "corpora/tokens": "limit",
    "encoders": "alignment gathering splitting windows",
    "inference": "explaining lexicon predictions predictor refusals rereading streaming turns",
    "inputs": "archives compression",
    "models": "pieces controls/terms student/cutting",
    "report": "escaping",
    "tasks": "items mixing tokens",
    "vectors": "subwords",
}
"""The modules, by package, that both `predict` and the runtime run. They need only numpy and one another."""
_VERSIONS = {"numpy": ">=2,<3", "onnxruntime": ">=1.22,<2", "regex": ">=2024", "tokenizers": ">=0.22,<1"}
"""These are ranges, since the versions that this Python has may not install on another."""
_PACKAGE = re.compile(r"\bcompalign_ray(\.export\.onnx\.runtime|\.corpora\.tables(?=\.options))?")
"""An export's package is called `runtime`. It has table options of its own, which need no pydantic."""


def write_code(folder: Path) -> None:
    """Write `predict.py`, and all that it imports."""
    package = resources.files("compalign_ray")
    sources = {path.name: path for path in package.joinpath("export/onnx/runtime").iterdir() if path.is_file()}
    shared = [f"{parent}/{module}.py" for parent, modules in SHARED.items() for module in modules.split()]
    for name, source in (sources | {name: package.joinpath(name) for name in shared}).items():
        path = folder / name if name == SCRIPT else folder / "runtime" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_PACKAGE.sub("runtime", source.read_text(encoding="utf-8")).encode())


def write_requirements(folder: Path, packages: set[str]) -> None:
    lines = ["# For Python 3.11 to 3.14", *(f"{name}{_VERSIONS[name]}" for name in sorted(packages)), ""]
    (folder / "requirements.txt").write_bytes("\n".join(lines).encode())
