"""The ways to combine several views of a word, and the consensus that aligns them."""

from compalign_ray.models.fusion.fusions import (
    Average,
    Concatenate,
    DynamicMeta,
    Fusion,
    FusionSettings,
    LatentSettings,
    Project,
    Reduce,
)

__all__ = ["Average", "Concatenate", "DynamicMeta", "Fusion", "FusionSettings", "LatentSettings", "Project", "Reduce"]
