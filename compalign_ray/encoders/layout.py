"""What the files in an encoder's folder say about it. Reading them needs neither torch nor transformers."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from compalign_ray.errors import InputError

EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
PROMPTS_FILE = "config_sentence_transformers.json"

_SETTINGS = [
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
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
_POOLING_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# These models number their positions from 2, and so hold two pieces fewer than they have positions.
_POSITIONS_FROM_TWO = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl"}


class UnsupportedModule(InputError):
    """The model has a module that only sentence-transformers itself can run, such as a static table."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How an encoder is put together. Paths are relative to its folder."""

    transformer: str
    width: int
    layers: int
    limit: int
    """The most pieces that the encoder reads at once, special ones included."""
    uses_type_ids: bool
    lowercases: bool
    pooling: tuple[str, ...]
    pools_prefix: bool
    head: tuple[tuple[str, str], ...]
    """The kind (Dense or Normalize) and the path of each module that follows the pooling."""
    pooled_width: int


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


def read_layout(folder: Path, source: str) -> Layout:
    """Read the settings in `folder`. Messages call the encoder `source`."""
    try:
        return _read_layout(folder, source)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"The settings of {source} are not those of a text encoder. Choose one such as {EXAMPLE}."
        ) from None


def _read_layout(folder: Path, source: str) -> Layout:
    modules = _modules(folder, source)
    paths = dict(modules)
    transformer = paths.get("Transformer", "")
    config = _required_settings(folder, Path(transformer, "config.json"), source)
    if "auto_map" in config:
        raise _needs_own_code(source)
    sentence_config = read_settings(folder / transformer / "sentence_bert_config.json")
    tokenizer_config = read_settings(folder / transformer / "tokenizer_config.json")
    if "vocab_size" not in config:
        raise KeyError("vocab_size")
    width = int(_first_of(config, "hidden_size", "dim", "d_model", "n_embd"))

    pooling_config = {}
    if "Pooling" in paths:
        pooling_config = _required_settings(folder, Path(paths["Pooling"], "config.json"), source)
    pooling = _pooling_modes(pooling_config)
    head = tuple((kind, path) for kind, path in modules if kind in ("Dense", "Normalize"))
    pooled_width = width * len(pooling)
    for kind, path in head:
        if kind == "Dense":
            pooled_width = int(_required_settings(folder, Path(path, "config.json"), source)["out_features"])

    return Layout(
        transformer=transformer,
        width=width,
        layers=int(_first_of(config, "encoder_layers", "num_hidden_layers", "n_layers", "num_layers", "n_layer")),
        limit=_limit(config, sentence_config.get("max_seq_length") or tokenizer_config.get("model_max_length")),
        uses_type_ids=config.get("type_vocab_size", 0) > 1,
        lowercases=bool(sentence_config.get("do_lower_case")),
        pooling=pooling,
        pools_prefix=pooling_config.get("include_prompt", True),
        head=head,
        pooled_width=pooled_width,
    )


def _modules(folder: Path, source: str) -> list[tuple[str, str]]:
    """Return the kind and the path of each sentence-transformers module. A plain model has none."""
    modules = []
    for module in read_settings(folder / "modules.json"):
        if not module["type"].startswith("sentence_transformers."):
            raise _needs_own_code(source)
        kind = module["type"].rpartition(".")[2]
        if kind not in ("Transformer", "Pooling", "Dense", "Normalize", "Dropout"):
            raise UnsupportedModule(
                f"The encoder {source} has a {kind} module, which is not supported. Choose a transformer with "
                f"pooling, such as {EXAMPLE}."
            )
        if not re.fullmatch(r"(\d+_\w+)?", module["path"]):
            raise InputError(
                f"The encoder {source} keeps a module in {module['path']!r}. Save it again with sentence-transformers, "
                "which names such folders like 1_Pooling."
            )
        modules.append((kind, module["path"]))
    return modules


def _needs_own_code(source: str) -> InputError:
    return InputError(
        f"The encoder {source} needs code of its own, and such code is never run. Choose one that transformers "
        f"itself implements, such as {EXAMPLE}."
    )


def _required_settings(folder: Path, name: Path, source: str) -> Any:
    if not (folder / name).exists():
        raise InputError(f"The encoder {source} has no {name}. Give a whole Hugging Face model, such as {EXAMPLE}.")
    return read_settings(folder / name)


def _first_of(config: dict[str, Any], *keys: str) -> Any:
    """Return the setting that families of models keep under different keys, or None."""
    return next((config[key] for key in keys if config.get(key) is not None), None)


def _pooling_modes(config: dict[str, Any]) -> tuple[str, ...]:
    modes = config.get("pooling_mode") or [mode for key, mode in _POOLING_SWITCHES.items() if config.get(key)]
    if isinstance(modes, str):
        modes = [modes]
    if not set(modes) <= set(_POOLING_SWITCHES.values()):
        raise ValueError(modes)
    return tuple(modes) or ("mean",)


def _limit(config: dict[str, Any], declared: float | None) -> int:
    limits = []
    if declared and declared < 10**7:  # a tokenizer without a limit declares 1e30
        limits.append(int(declared))
    positions = _first_of(config, "max_position_embeddings", "n_positions") or 0
    if config["model_type"] in _POSITIONS_FROM_TWO:
        positions -= 2
    if positions > 0:
        limits.append(positions)
    return min(limits, default=512)
