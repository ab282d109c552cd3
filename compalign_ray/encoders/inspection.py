"""Ask transformers and sentence-transformers what an encoder's folder means. The answer is cached."""

import importlib.metadata
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from compalign_ray.encoders.layout import (
    EXAMPLE,
    PROMPTS_FILE,
    Layout,
    NeedsSentenceTransformers,
    needs_its_code,
    read_modules,
    read_settings,
)
from compalign_ray.encoders.loading import (
    explained,
    has_encoder_class,
    load_config,
    load_tokenizer,
    load_transformer,
    utf8_path,
)
from compalign_ray.errors import InputError
from compalign_ray.inputs.cache import cached

_LIBRARIES = ("compalign-ray", "transformers", "sentence-transformers")
_PROBE = "a b c d"
_NO_LIMIT = 10**7  # a tokenizer without a limit declares 1e30
_DEFAULT_LIMIT = 512
# The settings of a Transformer module that are followed here, or that have no effect on a plain `encode`.
_KNOWN_SETTINGS = {
    "do_lower_case",
    "document_length",
    "max_seq_length",
    "modality_config",
    "module_output_name",
    "query_length",
    "transformer_task",
    "unpad_inputs",
}
_LAST_STATES = {"method": "forward", "method_output_name": "last_hidden_state"}


def inspect_encoder(folder: Path, source: str, identity: str) -> Layout:
    """Return the layout of the encoder whose files have this `identity`. Messages call it `source`."""
    model_settings = read_settings(folder / PROMPTS_FILE)

    def table() -> pa.Table:
        return pa.table({"layout": [json.dumps(asdict(_inspect(folder, source, model_settings)))]})

    key = (identity, model_settings, *map(importlib.metadata.version, _LIBRARIES))
    return Layout.from_json(json.loads(cached("encoder-files", key, table)["layout"][0].as_py()))


def _inspect(folder: Path, source: str, model_settings: dict[str, Any]) -> Layout:
    modules = read_modules(folder, source)
    transformer = dict(modules).get("Transformer", "")
    for path in [transformer, *(path for kind, path in modules if kind in ("Pooling", "Dense"))]:
        if not read_settings(folder / path / "config.json"):
            raise InputError(
                f"The encoder {source} has no {Path(path, 'config.json')}, or an empty one. Give a whole Hugging Face "
                f"model, such as {EXAMPLE}."
            )
    # To sentence-transformers too, a cross-encoder is a plain model.
    if not modules or model_settings.get("model_type", "SentenceTransformer") != "SentenceTransformer":
        return _probe_transformer(folder, transformer, source, None)

    with explained("modules", source):
        settings = _transformer_settings(folder, transformer, source)
        layout = _probe_transformer(folder, transformer, source, settings.get("max_seq_length"))
        layout = _with_pooling_and_head(layout, folder, modules, source)
        kept = model_settings.get("truncate_dim")
        if kept and kept < layout.pooled_width:
            layout = replace(layout, truncate_dim=kept, pooled_width=kept)
    return replace(layout, lowercases=bool(settings.get("do_lower_case")))


def _transformer_settings(folder: Path, path: str, source: str) -> dict[str, Any]:
    """Return the Transformer module's settings, once it is known to give the last states of the text as it is."""
    from sentence_transformers.base.modules import Transformer

    with utf8_path(folder) as link:
        settings = Transformer.load_config(link, subfolder=path, local_files_only=True)
    config = load_config(folder / path, source)
    if "message" in settings["modality_config"]:
        cause = "puts each text into a chat template"
    elif unknown := sorted(key for key, value in settings.items() if value and key not in _KNOWN_SETTINGS):
        cause = f"was saved with {unknown[0]}"
    elif settings["modality_config"].get("text") != _LAST_STATES:
        cause = "pools another output than its last layer"
    elif config.is_encoder_decoder and not has_encoder_class(config):
        cause = "has a decoder after its encoder"
    else:
        return settings
    raise NeedsSentenceTransformers.because(source, cause)


def _with_pooling_and_head(layout: Layout, folder: Path, modules: list[tuple[str, str]], source: str) -> Layout:
    from sentence_transformers.sentence_transformer.modules import Pooling

    head = tuple((kind, path) for kind, path in modules if kind in ("Dense", "Normalize"))
    if path := dict(modules).get("Pooling"):
        with utf8_path(folder) as link:
            pooling = Pooling.load(link, subfolder=path, local_files_only=True)
        modes = (pooling.pooling_mode,) if isinstance(pooling.pooling_mode, str) else pooling.pooling_mode
        layout = replace(layout, pooling=modes, pools_prefix=pooling.include_prompt)
    width = layout.width * len(layout.pooling)
    for kind, path in head:
        settings = read_settings(folder / path / "config.json")
        if not settings.get("activation_function", "torch.nn.").startswith("torch.nn."):
            raise needs_its_code(source)
        if settings.get("use_residual"):
            raise NeedsSentenceTransformers.because(source, "has a Dense module with a residual connection")
        if {settings.get("module_input_name"), settings.get("module_output_name")} - {None, "sentence_embedding"}:
            raise NeedsSentenceTransformers.because(source, f"has a {kind} module for more than its pooled vector")
        width = settings.get("out_features", width)
    return replace(layout, head=head, pooled_width=width)


def _probe_transformer(folder: Path, path: str, source: str, max_seq_length: int | None) -> Layout:
    """Run the transformer over one short text on the CPU, to see what it takes and what it gives."""
    import torch

    network = load_transformer(folder / path, source, "auto", weights=True)
    tokenizer = load_tokenizer(folder / path, source)

    def agree(first: torch.Tensor, second: torch.Tensor) -> bool:
        return torch.allclose(first, second, atol=1e-5, equal_nan=True)

    with explained("network", source), torch.inference_mode():
        probe = tokenizer(_PROBE, return_tensors="pt")
        ids = probe["input_ids"]
        mask = torch.ones_like(ids)
        output = network(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        # [1, pieces, width]
        states = output.last_hidden_state

        type_ids = probe.get("token_type_ids")
        needs_type_ids = type_ids is not None and not agree(
            states, network(input_ids=ids, attention_mask=mask, token_type_ids=type_ids).last_hidden_state
        )
        if needs_type_ids and type_ids.any():
            raise NeedsSentenceTransformers.because(source, "gives the pieces of one text several type ids")

        # The last piece is masked as if it were padding, and is then exchanged for another.
        mask[0, -1] = 0
        exchanged = torch.cat([ids[:, :-1], ids[:, -3:-2]], dim=1)
        padded = [network(input_ids=each, attention_mask=mask).last_hidden_state[:, :-1] for each in (ids, exchanged)]

        return Layout(
            transformer=path,
            width=states.shape[2],
            layers=len(output.hidden_states) - 1,
            odd_layers=tuple(n for n, layer in enumerate(output.hidden_states[:-1]) if layer.shape != states.shape),
            limit=_limit(network, max_seq_length or tokenizer.model_max_length),
            uses_type_ids=needs_type_ids or (getattr(network.config, "type_vocab_size", None) or 0) > 1,
            needs_type_ids=needs_type_ids,
            ignores_padding=agree(*padded),
            pooled_width=states.shape[2],
        )


def _limit(network: Any, declared: float) -> int:
    """Return the limit that the model declares, or the number of its positions if that is lower."""
    positions = getattr(network.config.get_text_config(), "max_position_embeddings", None) or 0
    for name, table in network.named_modules():
        # RoBERTa and its kin number their positions from after the row for padding.
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            positions = len(table.weight) - table.padding_idx - 1
    return min((int(limit) for limit in (declared, positions) if 0 < limit < _NO_LIMIT), default=_DEFAULT_LIMIT)
