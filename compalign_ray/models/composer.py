"""What every composition function takes and gives."""

from dataclasses import dataclass

from torch import Tensor, nn

from compalign_ray.models.padded_batch import AnyTexts, PaddedTexts
from compalign_ray.models.settings import Settings, number, setting, whole


@dataclass(frozen=True, kw_only=True)
class ComposerSettings(Settings):
    hidden: int = setting(128, whole(1, 4096))
    input_dropout: float = setting(0.0, number(0, 0.95))


@dataclass(frozen=True, kw_only=True)
class StackSettings(ComposerSettings):
    layers: int = setting(1, whole(1, 16))


@dataclass(frozen=True)
class Composed:
    root: Tensor
    """(texts, composer.width): what a head reads. For trees, a row for each node of `Levels.read`."""
    summary: Tensor
    """(texts, composer.summary_width): what a discriminator sees, when views are aligned by text."""


class Composer(nn.Module):
    """Called with the distinct words' vectors, (words, width), and the `Texts`; returns `Composed`."""

    width: int
    summary_width: int
    capturable: bool = False
    """Whether it defines `padded`."""

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        """Give what `forward` gives, by operations that depend only on the shapes of the inputs."""
        raise NotImplementedError

    def compose(self, vectors: Tensor, texts: AnyTexts) -> Composed:
        """Compose texts in either form."""
        return self.padded(vectors, texts) if isinstance(texts, PaddedTexts) else self(vectors, texts)
