"""An encoder's files on this machine, and what can be known of it without loading it."""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from safetensors import SafetensorError, safe_open

from compalign_ray.encoders import hub
from compalign_ray.encoders.inspection import inspect_encoder
from compalign_ray.encoders.layout import (
    EXAMPLE,
    PROMPTS_FILE,
    Layout,
    is_weights,
    needed_in,
    read_modules,
    read_settings,
)
from compalign_ray.encoders.loading import read_weights, utf8_path
from compalign_ray.errors import InputError
from compalign_ray.identity import digest
from compalign_ray.inputs.cache import cached, files_in, fingerprint
from compalign_ray.progress import SILENT, Reporter

Layers = int | tuple[int, ...] | None


@dataclass(frozen=True, kw_only=True)
class EncoderFiles:
    source: str
    """The name or the folder, as the user gave it."""
    folder: Path
    names: tuple[str, ...]
    """The files in the folder that loading needs."""
    revision: str | None
    """The hub's commit, or None for a folder."""
    identity: str
    """The hub's commit, or a hash of a folder's files. The hash leaves out the prefix, which a view may replace."""
    prefix: str
    """What is put before each text, unless a view gives another prefix."""
    layout: Layout

    @property
    def is_pickled(self) -> bool:
        """Tell whether some weights exist only as a pickle. Those that `copy_files` writes never do."""
        return any(name.endswith(".bin") for name in self.names)

    @property
    def saved_prompt(self) -> str:
        """The prefix that the encoder's saved settings name. An e5 needs one, and names none."""
        return _default_prompt(self.folder)

    def layer_numbers(self, layer: Layers) -> tuple[int, ...]:
        """Number the given layers from 0, the embeddings. None is the last, and a negative one counts back."""
        last = self.layout.layers
        if layer is None:
            return (last,)
        layers = (layer,) if isinstance(layer, int) else tuple(layer)
        if not layers or not all(-last - 1 <= number <= last for number in layers):
            shown = layer if isinstance(layer, int) else list(layer)
            raise InputError(
                f"The encoder {self.source} has no layer {shown}. Choose from 0 (its embeddings) to {last}, or count "
                "back from -1."
            )
        numbers = tuple(number % (last + 1) for number in layers)
        if odd := [number for number in numbers if number in self.layout.odd_layers]:
            raise InputError(
                f"Layer {odd[0]} of the encoder {self.source} has states of another shape than its last layer, which "
                "is not supported. Remove `layer`."
            )
        return numbers

    def pooled_width(self, layer: Layers = None) -> int:
        """Return the width of a pooled view. That of a token view or a word table is `layout.width`."""
        layout = self.layout
        return sum(layout.pooled_width if n == layout.layers else layout.width for n in self.layer_numbers(layer))

    def copy_files(self, folder: Path, weights: bool = True) -> None:
        """Copy the encoder to `folder`. Without `weights`, the copy serves for its tokenizer and its architecture.

        Weights that were pickled are written as safetensors.
        """
        pickled: set[Path] = set()
        for name in self.names:
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if is_weights(name) and not weights:
                continue
            if target.name.startswith("pytorch_model"):
                pickled.add(Path(name).parent)
            else:
                shutil.copyfile(self.folder / name, target)
        for module in pickled:
            from safetensors.torch import save

            tensors = {key: value.contiguous().clone() for key, value in read_weights(self.folder / module).items()}
            (folder / module / "model.safetensors").write_bytes(save(tensors, {"format": "pt"}))
        if self.prefix != self.saved_prompt:  # the copy's name no longer tells that it is an e5
            prompts = {"prompts": {"query": self.prefix}, "default_prompt_name": "query"}
            (folder / PROMPTS_FILE).write_text(json.dumps(read_settings(self.folder / PROMPTS_FILE) | prompts))


@dataclass(frozen=True)
class EncoderFolder:
    """The folder on this machine that an encoder's name or path stands for."""

    source: str
    path: Path
    revision: str | None = None

    def whole_identity(self) -> str:
        """Return the hub's commit, or a hash of every file but the hidden ones and the model card."""
        if self.revision:
            return self.revision
        names = (file.relative_to(self.path) for file in files_in(self.path) if file.suffix != ".md")
        visible = (name for name in names if not any(part.startswith(".") for part in name.parts))
        return digest({name.as_posix(): _file_hash(self.path / name) for name in visible})

    def files(self, layout: Mapping[str, Any] | None = None, *, weights: bool = True) -> EncoderFiles:
        """Check the encoder's files, and inspect it unless the fields of its `layout` are given.

        Without `weights`, a folder that has none is accepted, since its tokenizer and its settings are still of use.
        """
        modules = read_modules(self.path, self.source)
        names = needed_in(self.path)
        if weights:
            _check_weights(self.path, names, modules, self.source)
        identity = self.revision or digest(
            {name: _file_hash(self.path / name) for name in names if name != PROMPTS_FILE}
        )
        found = Layout.from_json(layout) if layout else inspect_encoder(self.path, self.source, identity)
        if found.truncate_dim or found.needs_type_ids:  # the same files give other vectors without these
            identity = digest(identity, found.truncate_dim, found.needs_type_ids)
        is_e5 = _is_e5_name(self.source) if self.revision else _is_e5_folder(self.path)
        return EncoderFiles(
            source=self.source,
            folder=self.path,
            names=tuple(names),
            revision=self.revision,
            identity=identity,
            prefix=_default_prompt(self.path) or ("query: " if is_e5 else ""),
            layout=found,
        )


def find_folder(source: str, revision: str | None = None, reporter: Reporter = SILENT) -> EncoderFolder:
    """Find an encoder by its folder or its name on the hub, and download it if need be."""
    folder = Path(source).expanduser().absolute()
    if not (source and folder.is_dir()):
        folder = hub.fetch(source, revision, reporter)
        return EncoderFolder(source, folder, folder.name)
    if revision is not None:
        raise InputError(f"The encoder {source} is a folder, which has no revisions. Remove `revision`.")
    return EncoderFolder(source, folder)


def locate(source: str, revision: str | None = None, reporter: Reporter = SILENT) -> EncoderFiles:
    """Find an encoder, check its files and inspect it."""
    return find_folder(source, revision, reporter).files()


def _check_weights(folder: Path, names: list[str], modules: list[tuple[str, str]], source: str) -> None:
    paths = [folder / name for name in names if is_weights(name)]
    for module in [path for kind, path in modules if kind in ("Transformer", "Dense")] or [""]:
        if not any(path.parent == folder / module for path in paths):
            raise InputError(
                f"The encoder {source} has no {Path(module, 'model.safetensors')}. Give a whole Hugging Face model, "
                f"such as {EXAMPLE}."
            )
    hub.check_memory(source, sum(path.stat().st_size for path in paths))
    for path in paths:
        if path.suffix == ".safetensors":
            try:
                with utf8_path(path) as link:
                    safe_open(link, "numpy")
            except (OSError, SafetensorError):
                raise InputError(
                    f"Cannot read the weights in {path}. Download the encoder again; if it is a git clone, run "
                    "`git lfs pull`."
                ) from None


def _file_hash(path: Path) -> str:
    def table() -> pa.Table:
        with path.open("rb") as file:
            return pa.table({"hash": [hashlib.file_digest(file, "sha256").hexdigest()]})

    try:
        return cached("encoder-files", (fingerprint(path),), table)["hash"][0].as_py()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file's permissions.") from None


def _default_prompt(folder: Path) -> str:
    settings = read_settings(folder / PROMPTS_FILE)
    return (settings.get("prompts") or {}).get(settings.get("default_prompt_name")) or ""


def _is_e5_name(name: str) -> bool:
    """Tell the e5 models that were trained with "query: ". The instructed ones take a task's description."""
    return bool(re.search(r"(?<![a-z0-9])e5[-_](small|base|large)", name.lower())) and "instruct" not in name.lower()


def _is_e5_folder(folder: Path) -> bool:
    """Tell an e5 by the folder's name, its place in the hub's cache, or its model card."""
    names = [folder.name, *(part for part in folder.parts if part.startswith("models--"))]
    card = folder / "README.md"
    return any(map(_is_e5_name, names)) or (card.is_file() and b'should start with "query: "' in card.read_bytes())
