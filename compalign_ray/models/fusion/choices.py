"""The fusions that a trial can name, and their parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from compalign_ray.models.fusion.consensus import ConsensusSettings
from compalign_ray.models.fusion.deep_cca import DeepCCA
from compalign_ray.models.fusion.fusions import RIDGE, Average, Concatenate, DynamicMeta, Fusion, Project, Reduce
from compalign_ray.models.fusion.kernel_cca import KernelCCA
from compalign_ray.models.own.importing import built_in, is_own
from compalign_ray.models.own.parts import OwnFusion
from compalign_ray.models.settings import Params, Settings, number, setting, whole


@dataclass(frozen=True)
class FusionKind:
    build: Callable[[Sequence[int], "FusionSettings"], Fusion]
    """Takes the widths of the views and the trial's settings."""
    reads: tuple[str, ...] = ()
    """The parameters that apply to this fusion, beside those of consensus."""


def _svd(widths: Sequence[int], settings: "FusionSettings") -> Fusion:
    return Reduce(widths, settings.latent * len(widths), whiten=False)


def _gcca(widths: Sequence[int], settings: "FusionSettings") -> Fusion:
    return Reduce(widths, settings.latent * len(widths), whiten=True, ridge=settings.cca_ridge)


def _kcca(widths: Sequence[int], settings: "FusionSettings") -> Fusion:
    return KernelCCA(
        widths,
        settings.latent * len(widths),
        landmarks=settings.kcca_landmarks,
        bandwidth=settings.kcca_bandwidth,
        ridge=settings.cca_ridge,
    )


def _dcca(widths: Sequence[int], settings: "FusionSettings") -> Fusion:
    if len(widths) == 1:
        # One view has nothing to correlate with, and its encoder would stay random.
        return _gcca(widths, settings)
    return DeepCCA(widths, settings.latent, steps=settings.dcca_steps, ridge=settings.cca_ridge)


FUSIONS = {
    "concatenate": FusionKind(lambda widths, _: Concatenate(widths)),
    "average": FusionKind(lambda widths, _: Average(widths)),
    "svd": FusionKind(_svd, ("latent",)),
    "gcca": FusionKind(_gcca, ("latent", "cca_ridge")),
    "kcca": FusionKind(_kcca, ("latent", "cca_ridge", "kcca_landmarks", "kcca_bandwidth")),
    "dcca": FusionKind(_dcca, ("latent", "cca_ridge", "dcca_steps")),
    "dme": FusionKind(lambda widths, settings: DynamicMeta(widths, settings.latent * len(widths)), ("latent",)),
    "consensus-shared": FusionKind(lambda widths, settings: Project(widths, settings.latent, shared=True), ("latent",)),
    "consensus-separate": FusionKind(
        lambda widths, settings: Project(widths, settings.latent, shared=False), ("latent",)
    ),
}


def _read(name: str) -> Callable[[Params], bool]:
    """Return the test of whether a trial's fusion reads that parameter."""
    return lambda params: params["fusion"] in FUSIONS and name in FUSIONS[params["fusion"]].reads


def _check_fusion(value: Any) -> str:
    if not is_own(value):
        return built_in(value, list(FUSIONS))
    OwnFusion.find(value)
    return value


@dataclass(frozen=True, kw_only=True)
class LatentSettings(Settings):
    latent: int = setting(128, whole(1, 4096))


@dataclass(frozen=True, kw_only=True)
class FusionSettings(ConsensusSettings):
    fusion: str = setting("concatenate", _check_fusion)
    latent: int = setting(128, whole(1, 4096), applies=_read("latent"))
    """The result is this wide for each view, as AlignEmbed's is."""
    cca_ridge: float = setting(RIDGE, number(1e-4, 1e3), applies=_read("cca_ridge"), added=True)
    kcca_landmarks: int = setting(512, whole(2, 2048), applies=_read("kcca_landmarks"))
    kcca_bandwidth: float = setting(1.0, number(0.05, 100), applies=_read("kcca_bandwidth"))
    """The kernel's 1 / gamma over the mean squared distance between two words. A wide kernel is nearly linear."""
    dcca_steps: int = setting(50, whole(1, 100_000), applies=_read("dcca_steps"))


def build_fusion(widths: Sequence[int], settings: FusionSettings) -> Fusion:
    """Build the fusion that the settings name. One that is `Fitted` has yet to be fitted."""
    return FUSIONS[settings.fusion].build(widths, settings)
