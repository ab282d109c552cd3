"""How an encoder is put together, and which files hold it. This needs neither torch nor transformers."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, Self

from compalign_ray.errors import InputError

EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
PROMPTS_FILE = "config_sentence_transformers.json"

_MODULE_PATH = re.compile(r"(\d+_\w+)?")
_SETTINGS = [
    "config.json",
    "modules.json",
    "sentence_*_config.json",
    PROMPTS_FILE,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
]
# Of each of these two lists, only the first form that a folder has is needed.
_VOCABULARY_FORMS = [["tokenizer.json"], ["vocab.txt", "vocab.json", "merges.txt", "*.model"]]
_WEIGHT_FORMS = [
    ["model.safetensors"],
    ["model.safetensors.index.json", "model-*-of-*.safetensors"],
    ["pytorch_model.bin"],
    ["pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"],
]


class NeedsSentenceTransformers(InputError):
    """Only sentence-transformers itself gives this model's vectors, for a cause such as a static table."""

    @classmethod
    def because(cls, source: str, cause: str) -> Self:
        return cls(
            f"The encoder {source} {cause}, so only sentence-transformers can run it, as an `encoder` view without "
            f"options. For anything else, choose one such as {EXAMPLE}."
        )


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How an encoder is put together. Paths are relative to its folder."""

    transformer: str
    width: int
    layers: int
    odd_layers: tuple[int, ...] = ()
    """The layers that do not give `width` numbers for each piece, such as those before OPT's last projection."""
    limit: int
    """The most pieces that the encoder reads at once, special ones included."""
    uses_type_ids: bool
    """Whether it is told which text of a pair each piece belongs to."""
    needs_type_ids: bool = False
    """Whether it has to be told so for a single text too, as XLM has."""
    ignores_padding: bool = True
    """False if padding would change a text's states, as in FNet, which has no attention to mask."""
    lowercases: bool = False
    pooling: tuple[str, ...] = ("mean",)
    pools_prefix: bool = True
    head: tuple[tuple[str, str], ...] = ()
    """The kind (Dense or Normalize) and the path of each module that follows the pooling."""
    truncate_dim: int | None = None
    """How many of the head's outputs are kept, if not all."""
    pooled_width: int

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Restore a layout from its fields, whose tuples JSON has turned into lists."""
        restored: dict[str, Any] = {name: _with_tuples(value) for name, value in fields.items()}
        layout = cls(**restored)
        if not all(map(_MODULE_PATH.fullmatch, [layout.transformer, *(path for _, path in layout.head)])):
            raise ValueError("an encoder's layout names a folder that is not one of its modules")
        return layout


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def is_weights(name: str) -> bool:
    return any(fnmatchcase(PurePosixPath(name).name, pattern) for form in _WEIGHT_FORMS for pattern in form)


def needed_files(names: Iterable[str]) -> list[str]:
    """Choose the files that loading needs: no ONNX, no TensorFlow, no code, and the weights in one form."""
    folders: dict[str, list[PurePosixPath]] = {}
    for path in map(PurePosixPath, names):
        if re.fullmatch(r"\.|\d+_\w+", str(path.parent)):  # sentence-transformers' modules are in 1_Pooling and so on
            folders.setdefault(str(path.parent), []).append(path)
    needed = []
    for paths in folders.values():
        for forms in ([_SETTINGS], _VOCABULARY_FORMS, _WEIGHT_FORMS):
            needed.extend(_first_form(paths, forms))
    return sorted(needed)


def needed_in(folder: Path) -> list[str]:
    """List the files of a folder that loading needs."""
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    return needed_files(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _first_form(paths: list[PurePosixPath], forms: list[list[str]]) -> list[str]:
    for patterns in forms:
        found = [str(path) for path in paths if any(fnmatchcase(path.name, pattern) for pattern in patterns)]
        if found:
            return found
    return []


def read_settings(path: Path) -> Any:
    """Return the content of a JSON file, or an empty mapping if there is no such file."""
    if not path.exists():
        return {}
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(f"Cannot read {path} as JSON. Download or save the encoder again.") from None


def read_modules(folder: Path, source: str) -> list[tuple[str, str]]:
    """Return the kind and the path of each sentence-transformers module. A plain model has none."""
    try:
        listed = [(str(module["type"]), str(module["path"])) for module in read_settings(folder / "modules.json")]
    except (KeyError, TypeError):
        raise InputError(f"The modules.json of {source} lists no modules. Download or save it again.") from None
    if not all(name.startswith("sentence_transformers.") for name, _ in listed):
        raise needs_its_code(source)
    modules = [(name.rpartition(".")[2], path) for name, path in listed]
    for kind, path in modules:
        if kind not in ("Transformer", "Pooling", "Dense", "Normalize", "Dropout"):
            raise NeedsSentenceTransformers.because(source, f"has a {kind} module")
        if not _MODULE_PATH.fullmatch(path):
            raise InputError(
                f"The encoder {source} keeps a module in {path!r}. Save it again with sentence-transformers, which "
                "names such folders like 1_Pooling."
            )
    return modules


def needs_its_code(source: str) -> InputError:
    return InputError(
        f"The encoder {source} needs code of its own, and such code is never run. Upgrade transformers if it has "
        f"since added the model, or choose one that it implements, such as {EXAMPLE}."
    )
