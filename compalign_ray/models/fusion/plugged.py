"""The adapter that lets an ordinary module be a fusion."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from compalign_ray.models.fusion.fusions import Fusion
from compalign_ray.models.own.parts import OwnFusion
from compalign_ray.models.own.probing import described, has_rows, is_capturable, probe
from compalign_ray.models.settings import Params

_PROBED_WORDS = 7


class PluggedFusion(Fusion):
    """Calls `module(views)`, which takes a list of (words, width) and returns (words, features)."""

    def __init__(self, name: str, widths: Sequence[int], params: Params) -> None:
        super().__init__()
        part = OwnFusion.find(name)
        self.module = part.code(list(widths), **part.keywords(params))
        self.width = _probed_width(self.module, widths)
        self.capturable = is_capturable(self.module)

    def forward(self, vectors: Sequence[Tensor]) -> Tensor:
        return self.module(list(vectors))


def _probed_width(module: nn.Module, widths: Sequence[int]) -> int:
    """Return the width of the module's result. Raise TypeError unless that is a vector for each word, from it alone."""
    joined = torch.randn(_PROBED_WORDS, sum(widths), generator=torch.Generator().manual_seed(0))
    views = joined.split(list(widths), dim=1)
    fused = probe(module, [view.clone() for view in views])
    name = f"{type(module).__name__}.forward"
    if not has_rows(fused, _PROBED_WORDS):
        raise TypeError(
            f"{name} gave {described(fused)} for {_PROBED_WORDS} words in views of widths {list(widths)}. "
            "Return one vector for each word, as a tensor of [words, features]."
        )
    fewer = probe(module, [view[2:].clone() for view in views])
    if fewer.shape != fused[2:].shape or (fewer - fused[2:]).abs().max() > 0.02 * fused.abs().max():
        raise TypeError(
            f"{name} gives a word another vector beside other words, so a prediction would depend on its batch. "
            "The rows are unrelated words: do not mix them, and draw random numbers only if `self.training`."
        )
    return fused.shape[1]
