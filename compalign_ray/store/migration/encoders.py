"""What releases 0.1.0 and 0.2.0 made of an encoder's folder, and what their trial ids knew it by.

A `study.json` holds too little to say either, so its migration only marks the record of each view. The `kept_`
functions finish the work once the encoder has been found. They return None for a record without the mark.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from compalign_ray.errors import InputError
from compalign_ray.identity import digest
from compalign_ray.inputs.cache import cached
from compalign_ray.store.disk import DiskFiles
from compalign_ray.store.files import Files

_MARK = "before_format_3"
_MEASURED_AT_ONCE = 256
_POOLING_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_POSITIONS_FROM_TWO = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl"}


def views_1_to_2(description: dict[str, Any]) -> None:
    """Record that sentence-transformers ran every encoder of the study, which format 2 calls `as_released`."""
    description["encoders"] = {name: {"as_released": True} for name in _pooled_sources(description)}


def views_2_to_3(description: dict[str, Any]) -> None:
    records = description.setdefault("encoders", {})
    for name, source in _pooled_sources(description).items():  # a view that the library ran had no source recorded
        records.setdefault(name, {}).setdefault("source", source)
    for record in records.values():
        record[_MARK] = True
        if record.pop("as_released", False):
            record["runner"] = "sentence-transformers"


def _pooled_sources(description: dict[str, Any]) -> dict[str, str]:
    return {name: view["encoder"] for name, view in description["space"]["embeddings"].items() if "encoder" in view}


def add_layouts(description: dict[str, Any], folder: Files) -> None:
    """Give each encoder's view in an export of format 2 the layout that it was trained with."""
    root = f"{description['staged_in']}/" if description.get("staged_in") else ""
    networks = {f"{root}members/{number}/": member for number, member in enumerate(description.get("members", []))}
    for place, network in {root: description, **networks}.items():
        for view in [*network.get("encoder_views", {}).values(), *network.get("tuned_views", {}).values()]:
            view["layout"] = _layout(folder, f"{place}encoders/{int(view['encoder'])}/")


def kept_layout(record: dict[str, Any], folder: Path) -> dict[str, Any] | None:
    """Return the fields of the layout that the view's stored trials were trained with."""
    return _layout(DiskFiles(folder), "") if _MARK in record else None


def kept_identity(record: dict[str, Any], model: Any) -> str | None:
    """Return the hash that the stored trials have of a `SentenceTransformer`: of its weights and of one vector."""
    if _MARK not in record:
        return None
    weights = (value.cpu().float().numpy() for value in model.state_dict().values())
    (probe,) = model.encode(["A probe of the Pooling, the prompt and the tokens."], show_progress_bar=False)
    return digest(*weights, model.max_seq_length, np.argsort(probe)[-8:].tolist())


def kept_pooled_key(
    record: dict[str, Any],
    view: Any,
    texts: pa.Array,
    content: str,
    load_sentence_encoder: Callable[[], Any],
    load_tokenizer: Callable[[], Any],
) -> list[str] | None:
    """Return the key of an `EncoderView` of `texts`, whose hash is `content`, if it is not the one of today.

    Release 0.2.0 repeated the key of 0.1.0 for a view that the earlier release could have had.
    """
    files = view.files
    options = (view.layers, view.precision, view.prefix, view.max_length or files.layout.limit)
    released = ((files.layout.layers,), "float32", files.saved_prompt, files.layout.limit)
    if _MARK not in record or options != released or view.keep_end:
        return None

    def identity() -> pa.Table:
        try:
            return pa.table({"identity": [kept_identity(record, load_sentence_encoder().network)]})
        except InputError:  # the releases could not load it either
            return pa.table({"identity": [files.identity]})

    table = cached("encoder-files", (files.identity, files.saved_prompt, "released"), identity)
    key = [table["identity"][0].as_py(), content]
    in_windows = view.max_length is None and _any_too_long(view, texts.to_pylist(), load_tokenizer)
    return [*key, "windows"] if in_windows else key


def _any_too_long(view: Any, texts: list[str], load_tokenizer: Callable[[], Any]) -> bool:
    limit = view.files.layout.limit
    # A text has hardly more pieces than bytes, so most need no tokenizer.
    suspects = [text for text in texts if len((view.prefix + text).encode()) > limit - 8]
    if not suspects:
        return False
    suspects.sort(key=len, reverse=True)
    tokenizer = load_tokenizer()
    room = limit - len(tokenizer.opening) - len(tokenizer.closing)
    chunks = (suspects[start : start + _MEASURED_AT_ONCE] for start in range(0, len(suspects), _MEASURED_AT_ONCE))
    return any(tokenizer.split(chunk, view.prefix).lengths.max() > room for chunk in chunks)


def _layout(folder: Files, place: str) -> dict[str, Any] | None:
    """Read the encoder at `place` as release 0.2.0 did, or return None if that release would have refused it."""

    def settings(path: str, name: str = "config.json") -> Any:
        return json.loads(folder.read(place + (f"{path}/{name}" if path else name)) or b"{}")

    def first_of(*keys: str) -> Any:
        return next((config[key] for key in keys if config.get(key) is not None), None)

    try:
        modules = [(module["type"].rpartition(".")[2], module["path"]) for module in settings("", "modules.json")]
        paths = dict(modules)
        transformer = paths.get("Transformer", "")
        config = settings(transformer)
        sentence = settings(transformer, "sentence_bert_config.json")
        pooling = settings(paths["Pooling"]) if "Pooling" in paths else {}
        modes = pooling.get("pooling_mode") or [mode for key, mode in _POOLING_SWITCHES.items() if pooling.get(key)]
        modes = [modes] if isinstance(modes, str) else modes or ["mean"]
        dense = [settings(path) for kind, path in modules if kind == "Dense"]
        if "auto_map" in config or any(module.get("use_residual") for module in dense):
            return None
        width = int(first_of("hidden_size", "dim", "d_model", "n_embd"))
        declared = sentence.get("max_seq_length") or settings(transformer, "tokenizer_config.json").get(
            "model_max_length"
        )
        positions = first_of("max_position_embeddings", "n_positions") or 0
        if config["model_type"] in _POSITIONS_FROM_TWO:
            positions -= 2
        return {
            "transformer": transformer,
            "width": width,
            "layers": int(first_of("encoder_layers", "num_hidden_layers", "n_layers", "num_layers", "n_layer")),
            "limit": min((int(limit) for limit in (declared or 0, positions) if 0 < limit < 10**7), default=512),
            "uses_type_ids": config.get("type_vocab_size", 0) > 1,
            "lowercases": bool(sentence.get("do_lower_case")),
            "pooling": modes,
            "pools_prefix": pooling.get("include_prompt", True),
            "head": [[kind, path] for kind, path in modules if kind in ("Dense", "Normalize")],
            "pooled_width": dense[-1]["out_features"] if dense else width * len(modes),
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
