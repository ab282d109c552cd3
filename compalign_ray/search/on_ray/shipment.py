"""Bring encoders and a user's own code to the nodes, which may have neither their folders nor the hub."""

import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import ray

from compalign_ray.encoders.view import EncoderView
from compalign_ray.inputs.copies import cached_copy
from compalign_ray.models.own.source import own_code
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import SILENT


@dataclass(frozen=True)
class Shipment:
    """Folders in the object store. Each is a reference to the bytes of its files, by their paths in it."""

    encoders: dict[str, Any]
    """By each encoder's identity. A local Ray reads the driver's own folders, and has none."""
    code: Any | None

    @classmethod
    def of(cls, data: Iterable[Prepared], own_names: Iterable[str], *, local: bool) -> Self:
        return cls({} if local else _encoders(data), _code(own_names))

    def here(self, view: EncoderView) -> EncoderView:
        """Return the view with its encoder in this node's cache, to which it is written once."""
        identity = view.files.identity
        if identity not in self.encoders:
            return view
        folder = cached_copy(f"encoders/{identity[:32]}", partial(_unpack, self.encoders[identity]), SILENT)
        return replace(view, files=replace(view.files, folder=folder))

    def allow_imports(self) -> None:
        """Let this worker import the user's own code, as it was when the run began."""
        if self.code is not None:
            context = ray.get_runtime_context()
            session = Path(context.get_temp_dir(), context.get_session_name())
            folder = tempfile.mkdtemp(prefix="own-code-", dir=session)
            _unpack(self.code, Path(folder))
            sys.path.insert(0, folder)


def _unpack(files: Any, folder: Path) -> None:
    for name, data in ray.get(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data.tofile(folder / name)


def _encoders(data: Iterable[Prepared]) -> dict[str, Any]:
    variants = [variant for prepared in data for variant in prepared.variants.values()]
    views = [view for variant in variants for view in (*variant.encoded_views.values(), *variant.tuned_views.values())]
    return {
        identity: ray.put({name: np.fromfile(files.folder / name, np.uint8) for name in files.names})
        for identity, files in {view.files.identity: view.files for view in views}.items()
    }


def _code(own_names: Iterable[str]) -> Any | None:
    content = {}
    for top in sorted({Path(path) for own_name in own_names for path in own_code(own_name).to_ship()}):
        for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
            name = file.relative_to(top.parent)
            if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                content[name.as_posix()] = np.fromfile(file, np.uint8)
    return ray.put(content) if content else None
