"""A fusion of your own: a gated sum of projected views. `own-parts.yaml` beside it names it as `gated:entry`."""

from torch import nn

from compalign_ray.plugin import own_fusion


class GatedSum(nn.Module):
    def __init__(self, widths, size):
        super().__init__()
        self.maps = nn.ModuleList(nn.Linear(width, 2 * size) for width in widths)

    def forward(self, views):
        # (words, size): half of each projection gates the other half
        return sum(nn.functional.glu(project(view)) for project, view in zip(self.maps, views, strict=True))


entry = own_fusion(GatedSum, size=64)
