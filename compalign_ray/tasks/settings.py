"""The trial parameters that say how a task's texts are read."""

from dataclasses import dataclass

from compalign_ray.models.settings import Params, Settings, choice, flag, or_none, setting, whole


@dataclass(frozen=True, kw_only=True)
class TextSettings(Settings):
    preprocess: str = setting("plain", choice("plain", "thesis", "lemma", "given"))


def _windowed(params: Params) -> bool:
    return params["window"] is not None


@dataclass(frozen=True, kw_only=True)
class BatchSettings(Settings):
    batch_size: int = setting(64, whole(1, 65_536))


@dataclass(frozen=True, kw_only=True)
class ClassSettings(Settings):
    class_weights: str = setting("none", choice("none", "balanced"))


@dataclass(frozen=True, kw_only=True)
class WindowSettings(Settings):
    window: int | None = setting(None, or_none(whole(1, 1_000_000)))
    window_step: int | None = setting(None, or_none(whole(1, 1_000_000)), applies=_windowed)
    """None is one window's length: no overlap."""
    vote: str = setting("mean", choice("mean", "majority"), applies=_windowed)


@dataclass(frozen=True, kw_only=True)
class PairSettings(Settings):
    pairing: str = setting("siamese", choice("siamese", "joined"))
    joined_length: int = setting(40, whole(1, 1_000_000), applies=lambda params: params["pairing"] == "joined")


@dataclass(frozen=True, kw_only=True)
class PhraseSettings(Settings):
    phrases: bool = setting(True, flag, applies=lambda params: params["preprocess"] == "given")
    """Whether to train on every labelled phrase of a batch's sentences. Labels belong to the data's own tokens."""


@dataclass(frozen=True, kw_only=True)
class TreeSettings(Settings):
    trees: str = setting("dependency", choice("given", "dependency", "balanced", "left-branching"))
