"""A model of your own: a convolution over word vectors. `own-model.yaml` beside it names it as `cnn:entry`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer
from compalign_ray.models.entry import Context, Entry
from compalign_ray.models.fusion import FusionSettings
from compalign_ray.models.heads import HeadSettings
from compalign_ray.models.settings import Settings, setting, whole
from compalign_ray.models.views import ViewSettings


@dataclass(frozen=True, kw_only=True)
class ConvolutionSettings(Settings):
    filters: int = setting(64, whole(1, 4096))


class Convolution(Composer):
    """Filters over each word and the one before it, pooled by their maximum."""

    def __init__(self, width: int, settings: ConvolutionSettings) -> None:
        super().__init__()
        self.width = self.summary_width = settings.filters
        self.own, self.before = nn.Linear(width, self.width), nn.Linear(width, self.width, bias=False)

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        # `vectors` has a row for each distinct word, so project first and gather the tokens afterwards.
        index = texts.tensor(texts.index)
        follows = texts.tensor(np.diff(texts.owners, prepend=-1) == 0).unsqueeze(1)
        features = (self.own(vectors)[index] + self.before(vectors)[index.roll(1)] * follows).relu()
        pooled = torch.segment_reduce(features, "max", lengths=texts.tensor(texts.lengths))
        return Composed(pooled, pooled)


def build(context: Context):
    return context.classifier(lambda width: Convolution(width, ConvolutionSettings.pick(context.params)))


entry = Entry(build, settings=(ViewSettings, FusionSettings, ConvolutionSettings, HeadSettings), revision=1)
