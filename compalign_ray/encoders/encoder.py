"""A frozen encoder: one pass over some texts gives their pooled vectors and their tokens' vectors, at any layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from compalign_ray.encoders.files import EncoderFiles, Layers
from compalign_ray.encoders.gathering import POOLED, Arrays, EncoderPass, WindowInputs, output_name
from compalign_ray.encoders.loading import within_memory
from compalign_ray.encoders.network import load_body, load_head
from compalign_ray.encoders.tokenizer import Tokenizer
from compalign_ray.encoders.window_reader import WindowReader
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.training.card_copy import CardCopy

_BATCH_PIECES = {"cpu": 1024, "cuda": 16384}  # the states of a larger batch fall out of the processor's cache


@dataclass(frozen=True)
class Request:
    """One matrix to compute: `pooled` is float32 [texts, width], and `tokens` is float16 [all tokens, width].

    The last layer is pooled by the model's own modules. They were not trained for any other, which is averaged, and
    normalised if the model normalises. Several pooled layers lie side by side.
    """

    kind: Literal["pooled", "tokens"]
    layer: Layers = None


class Encoder:
    """An encoder that is loaded on a device, in float32 or bfloat16. Under tf32 its weights are float32.

    The device `auto` is this machine's card for as long as that works, and otherwise the CPU.
    """

    def __init__(self, files: EncoderFiles, precision: str = "float32", device: str = "cpu") -> None:
        if precision not in ("float32", "tf32", "bfloat16"):
            raise InputError(f"An encoder cannot run in {precision!r}. Choose float32, tf32 or bfloat16.")
        self.files = files
        self.tokenizer = Tokenizer(files)
        dtype = "bfloat16" if precision == "bfloat16" else "float32"
        transformer = load_body(files, dtype)
        with within_memory(files.source):
            self.transformer = transformer.to("cpu" if device == "auto" else device).eval()
        self._card_copy = CardCopy(self.transformer, precision, wanted=device == "auto")
        self.head = load_head(files)

    @property
    def uses_card(self) -> bool:
        """Whether its last pass ran on a card."""
        return self.transformer.device.type != "cpu" or self._card_copy.on_card is not None

    @torch.inference_mode()
    def encode(
        self,
        texts: Sequence[str],
        requests: Sequence[Request],
        tokens: Sequence[Sequence[str]] | None = None,
        prefix: str | None = None,
        max_length: int | None = None,
        keep_end: float = 0.0,
        reporter: Reporter = SILENT,
    ) -> list[np.ndarray]:
        """Return a matrix for each request. A request for tokens needs `tokens`, a list for each text.

        A pooled view always reads the raw text, so that it is the same whatever else is asked for.
        """
        wanted = [(request.kind, self._layers_of(request)) for request in requests]
        layout = self.files.layout
        split = partial(self.tokenizer.split, prefix=prefix, max_length=max_length, keep_end=keep_end)
        special = self.tokenizer.opening, self.tokenizer.closing
        settings = WindowReader(self.transformer, layout, wanted).settings
        work = EncoderPass(wanted, texts, tokens, split, special, settings)

        def gather(transformer: Any, _: torch.device) -> Arrays:
            read = partial(self._read, WindowReader(transformer, layout, wanted))
            return work.gather(read, _BATCH_PIECES[transformer.device.type], reporter)

        def finish(pooled: Arrays) -> Arrays:
            return {name: self.finish(name, torch.from_numpy(matrix)).numpy() for name, matrix in pooled.items()}

        return work.matrices(self._card_copy.run(gather), finish)

    def word_table(
        self, words: Sequence[str], layer: int | None = None, prefix: str | None = None, reporter: Reporter = SILENT
    ) -> np.ndarray:
        """Return float32 [words, width]: the mean of each word's pieces, when the word is the whole text."""
        if prefix is None:
            prefix = self.files.prefix
        if not prefix.endswith(" "):  # RoBERTa and GPT-2 know a word by the space before it
            prefix += " "
        tokens = [[word] for word in words]
        (table,) = self.encode(words, [Request("tokens", layer)], tokens, prefix, reporter=reporter)
        return table.astype(np.float32)

    def finish(self, name: str, vectors: Tensor) -> Tensor:
        """Apply to one of `WindowReader`'s pooled outputs whatever follows the pooling."""
        layout = self.files.layout
        if name == output_name(POOLED, layout.layers):
            return self.head(vectors)
        if any(kind == "Normalize" for kind, _ in layout.head):
            return functional.normalize(vectors, dim=1)
        return vectors

    def _layers_of(self, request: Request) -> Sequence[int]:
        layers = self.files.layer_numbers(request.layer)
        if request.kind == "tokens" and len(layers) > 1:
            raise InputError(f"A token view of {self.files.source} takes one layer. Give each layer its own view.")
        return layers

    def _read(self, reader: WindowReader, inputs: WindowInputs) -> Arrays:
        with within_memory(self.files.source):
            ids, mask, *places = (torch.from_numpy(array).to(reader.transformer.device) for array in inputs)
            states = reader.states(ids, mask)
        if not all(matrix.sum().isfinite() for matrix in states.values()):
            raise InputError(
                f"The encoder {self.files.source} gives values that are not numbers. Download or save it again, or "
                "choose another."
            )
        return {name: matrix.cpu().numpy() for name, matrix in reader.reduce(states, *places).items()}
