"""The modules of an encoder: its transformer, its pooling, and what follows the pooling."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from compalign_ray.encoders.blocks import blocks_of, embed, run_padded
from compalign_ray.encoders.files import EncoderFiles
from compalign_ray.encoders.layout import Layout, read_settings
from compalign_ray.encoders.loading import explained, load_transformer, read_weights
from compalign_ray.encoders.upper_layers import UpperLayers, freeze_lower_layers

# Where a family keeps its blocks, if the first argument of block n is known to be the states of layer n.
_BLOCKS = {
    "bert": "encoder.layer",
    "camembert": "encoder.layer",
    "distilbert": "transformer.layer",
    "gpt2": "h",
    "mpnet": "encoder.layer",
    "roberta": "encoder.layer",
    "t5": "block",
    "xlm-roberta": "encoder.layer",
}
Perturb = Callable[[Tensor], Tensor]


class _HighEnough(Exception):
    """Ends a forward pass at the highest layer that is wanted."""


def layer_states(transformer: Any, ids: Tensor, mask: Tensor, layers: Collection[int], last: int) -> dict[int, Tensor]:
    """Return the states [batch, time, width] of the given layers, where 0 is the embeddings."""
    inputs = {"input_ids": ids, "attention_mask": mask.long()}
    if transformer.config.model_type not in _BLOCKS:
        output = transformer(**inputs, output_hidden_states=True)
        every = [*output.hidden_states[:last], output.last_hidden_state]
        return {layer: every[layer] for layer in layers}

    states = {}

    def keep(layer: int, _block: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        states[layer] = arguments[0]
        if layer == max(layers):
            raise _HighEnough

    blocks = transformer.get_submodule(_BLOCKS[transformer.config.model_type])
    with ExitStack() as hooks, suppress(_HighEnough):
        for layer in set(layers) - {last}:
            hooks.enter_context(blocks[layer].register_forward_pre_hook(partial(keep, layer)))
        states[last] = transformer(**inputs).last_hidden_state
    return states


def pool(states: Tensor, modes: tuple[str, ...], mask: Tensor, counted: Tensor) -> Tensor:
    """Pool states [batch, time, width] in each of sentence-transformers' modes, side by side.

    The first and the last piece are those of `mask`. Sums and maxima run over `counted`, which is a part of it.
    """
    return torch.cat([_pool(states, mode, mask, counted) for mode in modes], dim=1)


def _pool(states: Tensor, mode: str, mask: Tensor, counted: Tensor) -> Tensor:
    if mode == "max":
        return states.masked_fill(~counted[:, :, None], torch.finfo(states.dtype).min).amax(dim=1)
    # [batch, time]
    ranks = mask.long().cumsum(dim=1)
    if mode == "cls":
        weights = mask & (ranks == 1)
    elif mode == "lasttoken":
        weights = mask & (ranks == ranks[:, -1:])
    elif mode == "weightedmean":
        weights = counted * torch.ones_like(ranks).cumsum(dim=1)
    else:
        weights = counted
    weights = weights.to(states.dtype)
    # [batch, 1]
    total = weights.sum(dim=1, keepdim=True).clamp(min=1)
    if mode == "mean_sqrt_len_tokens":
        total = total.sqrt()
    return (states * weights[:, :, None]).sum(dim=1) / total


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=1)


class _Truncate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors[:, : self.width]


def load_body(files: EncoderFiles, precision: str, weights: bool = True) -> Any:
    """Load the transformer, so that pieces and a mask are all that it needs."""
    transformer = load_transformer(files.folder / files.layout.transformer, files.source, precision, weights)
    if files.layout.needs_type_ids:
        transformer.register_forward_pre_hook(_with_type_ids, with_kwargs=True)
    return transformer


def _with_type_ids(_module: nn.Module, arguments: Any, inputs: dict[str, Tensor]) -> tuple[Any, dict[str, Tensor]]:
    return arguments, {"token_type_ids": torch.zeros_like(inputs["attention_mask"]), **inputs}


def load_head(files: EncoderFiles) -> nn.Module:
    """Load the Dense and Normalize modules that follow the pooling, and the cut to `truncate_dim`."""
    head = nn.Sequential()
    for kind, path in files.layout.head:
        with explained(f"module {path}", files.source):
            head.append(_load_dense(files.folder / path) if kind == "Dense" else _Normalize())
    if files.layout.truncate_dim:
        head.append(_Truncate(files.layout.truncate_dim))
    return head


def _load_dense(folder: Path) -> nn.Module:
    config = read_settings(folder / "config.json")
    activation = config.get("activation_function", "torch.nn.Tanh")
    dense = nn.Sequential()
    dense.add_module("linear", nn.Linear(config["in_features"], config["out_features"], config.get("bias", True)))
    dense.add_module("activation", getattr(nn, activation.rpartition(".")[2])())
    dense.load_state_dict(read_weights(folder))
    return dense


class Network(nn.Module):
    """An encoder to fine-tune. It pools as the model does, with no Dense module and no normalisation."""

    def __init__(self, transformer: Any, layout: Layout, precision: str) -> None:
        super().__init__()
        self.transformer = transformer
        # A batch touches few rows of this table, and its dense gradient and moments would cost more than a layer.
        self.transformer.get_input_embeddings().requires_grad_(False)
        self.precision = precision
        self.pooling = layout.pooling
        self.uses_type_ids = layout.uses_type_ids
        self.ignores_padding = layout.ignores_padding
        self.layer_width = layout.width
        self.width = layout.width * len(layout.pooling)
        self.capturable = bool(blocks_of(transformer))
        """Whether it can run without a look at any value. Given a plain mask, transformers looks for padding."""
        self.upper: UpperLayers | None = None

    def tune_only_upper_layers(self, share: float) -> None:
        """From now on, train just this share of the layers, and without dropout, which is slow on a CPU."""
        frozen = freeze_lower_layers(self.transformer, share)
        for module in self.transformer.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        if self.capturable:
            self.upper = UpperLayers(self.transformer, frozen)

    def keep_frozen_states(self, ids: Tensor, type_ids: Tensor | None, mask: Tensor) -> None:
        """Keep what the frozen layers make of some training texts on the CPU, if the family and the room allow it."""
        if self.upper and self.upper.keeps_more:
            with self._autocast(ids.device):
                self.upper.keep(ids, self._known_types(type_ids), mask)

    def forward(
        self,
        ids: Tensor,
        type_ids: Tensor | None,
        mask: Tensor,
        perturb: Perturb = torch.clone,
        *,
        static: bool = False,
    ) -> Tensor:
        """Map pieces [batch, time], padded on the right with any valid id, to float32 vectors [batch, width].

        `perturb` may change the pieces' embeddings, [batch, time, width], before positions are added, or else the
        states that `upper` trains on. With `static`, a capturable network looks at no value even on a CPU. On a GPU it
        never does, since it would have to wait.
        """
        return pool(self.states(ids, type_ids, mask, perturb, static=static), self.pooling, mask.bool(), mask.bool())

    def states(
        self,
        ids: Tensor,
        type_ids: Tensor | None,
        mask: Tensor,
        perturb: Perturb,
        *,
        static: bool = False,
        readings: Tensor | None = None,
    ) -> Tensor:
        """Return the last layer's float32 states, [batch, time, width], which `forward` pools.

        `readings` names a text for each row of the result. Frozen layers read a text once, however often it is named.
        """
        ids, type_ids, mask = ids.long(), self._known_types(type_ids), mask.bool()
        with self._autocast(ids.device):
            if self.upper:
                return self.upper.states(ids, type_ids, mask, perturb, static, readings).float()
            if readings is not None:
                ids, mask = ids[readings], mask[readings]
                type_ids = None if type_ids is None else type_ids[readings]
            return self._states(ids, type_ids, mask, perturb, static).float()

    def _autocast(self, device: torch.device) -> AbstractContextManager[Any]:
        return torch.autocast(device.type, torch.bfloat16, enabled=self.precision == "bfloat16")

    def _known_types(self, type_ids: Tensor | None) -> Tensor | None:
        """Return the type ids if the transformer reads such."""
        return type_ids.long() if self.uses_type_ids and type_ids is not None else None

    def _states(self, ids: Tensor, type_ids: Tensor | None, mask: Tensor, perturb: Perturb, static: bool) -> Tensor:
        """Run all the layers."""
        embeddings = self.transformer.get_input_embeddings()
        with embeddings.register_forward_hook(lambda _module, _ids, vectors: perturb(vectors)):
            if self.capturable and (static or not mask.is_cpu):
                states = embed(self.transformer, ids, type_ids)
                return run_padded(self.transformer, blocks_of(self.transformer), states, mask)
            inputs = {"input_ids": ids, "attention_mask": mask.long()}
            if type_ids is not None:
                inputs["token_type_ids"] = type_ids
            if self.ignores_padding:
                return self.transformer(**inputs).last_hidden_state
            return _unpadded_states(self.transformer, inputs)


def _unpadded_states(transformer: Any, inputs: dict[str, Tensor]) -> Tensor:
    """Run the texts of each length apart from the others, so that the transformer sees no padding."""
    inputs = dict(inputs)
    inputs["inputs_embeds"] = transformer.get_input_embeddings()(inputs.pop("input_ids"))
    lengths = inputs["attention_mask"].sum(dim=1)
    time = inputs["attention_mask"].shape[1]
    parts = []
    for length in lengths.unique().tolist():
        states = transformer(**{name: rows[lengths == length, :length] for name, rows in inputs.items()})
        parts.append(nn.functional.pad(states.last_hidden_state, (0, 0, 0, time - length)))
    return torch.cat(parts)[lengths.argsort(stable=True).argsort()]


def load_network(files: EncoderFiles, weights: bool = True, precision: str = "float32") -> Network:
    """Load a network in training mode. Without `weights` they are random, for a checkpoint to replace.

    The weights are float32, and `precision` is that of the products.
    """
    return Network(load_body(files, "float32", weights), files.layout, precision).train()
