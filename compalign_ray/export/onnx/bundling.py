"""Copy the code that runs the graphs into an export, and say what it needs."""

import re
from importlib import metadata, resources
from pathlib import Path

from compalign_ray.inference.manifest import SCRIPT

RUNTIME = "runtime"
SHARED = (
    "arrays.py",
    "errors.py",
    "metrics.py",
    "encoders/alignment.py",
    "encoders/splitting.py",
    "encoders/windows.py",
    "inference/lexicon.py",
    "inference/rereading.py",
    "models/pieces.py",
    "report/escaping.py",
    "tasks/mixing.py",
)
"""The package's own modules that the runtime imports. They need only numpy and one another."""
_FROM_MODULE = re.compile(r"\bfrom compalign_ray(?:\.\w+)*\.(\w+) import ")
_FROM_TASKS = "from compalign_ray.tasks import "


def write_code(folder: Path) -> None:
    """Write `predict.py`, and all that it imports as one flat package."""
    package = resources.files("compalign_ray")
    own = [path for path in package.joinpath("export/onnx/runtime").iterdir() if path.name.endswith(".py")]
    (folder / RUNTIME).mkdir()
    for source in [*own, *map(package.joinpath, SHARED)]:
        code = source.read_text(encoding="utf-8").replace(_FROM_TASKS, f"from {RUNTIME} import ")
        code = _FROM_MODULE.sub(rf"from {RUNTIME}.\1 import ", code)
        (folder / SCRIPT if source.name == SCRIPT else folder / RUNTIME / source.name).write_bytes(code.encode())


def write_requirements(folder: Path, packages: list[str]) -> None:
    """Pin each package at the version with which the export was checked."""
    lines = [f"{name}=={metadata.version(name)}\n" for name in sorted(packages)]
    (folder / "requirements.txt").write_bytes("".join(["# For Python 3.11 or later\n", *lines]).encode())
