"""A text as the sum of its words' vectors: the composer that knows no order."""

from torch import Tensor, nn

from compalign_ray.models.batch import Texts
from compalign_ray.models.composer import Composed, Composer
from compalign_ray.models.composers.pooling import masked_sum
from compalign_ray.models.padded_batch import PaddedTexts


class SumOfWords(Composer):
    capturable = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = self.summary_width = width

    def forward(self, vectors: Tensor, texts: Texts) -> Composed:
        index, starts = texts.tensor(texts.index), texts.tensor(texts.bounds)[:-1]
        total = nn.functional.embedding_bag(index, vectors, starts, mode="sum")
        return _scaled(total, texts.tensor(texts.lengths))

    def padded(self, vectors: Tensor, texts: PaddedTexts) -> Composed:
        return _scaled(masked_sum(texts.tokens(vectors), texts.mask), texts.lengths)


def _scaled(total: Tensor, lengths: Tensor) -> Composed:
    """Divide by the root of the length, so that one learning rate suits sentences and whole reviews."""
    root = total * lengths.to(total.dtype).rsqrt().unsqueeze(1)
    return Composed(root, root)
