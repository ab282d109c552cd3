"""All that a student learns from, beside the train split itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from compalign_ray.tasks.examples import RawTexts

NO_SOURCE = -1


@dataclass(frozen=True)
class Lesson:
    """Its rows are the training examples, in their order, and then further texts."""

    examples: int
    """How many of its rows are the training examples."""
    texts: RawTexts
    """Each first text of a pair is followed by its second."""
    sources: np.ndarray
    """(rows,) the training example that each row is or was made from, or NO_SOURCE for an unlabelled text."""
    answers: np.ndarray
    """(rows, classes) the teacher's probabilities, or its number."""
    vectors: np.ndarray
    """(texts, width) an encoder's vector of each text, standardised. The width is 0 if the teacher computes none."""
    tokenizer: str
    """The JSON of the student's tokenizer."""
    pieces: np.ndarray
    """The tokenizer's ids of the pieces that get a vector."""
    embeddings: np.ndarray
    """(pieces, width) an encoder's embeddings of them, standardised. The width is 0 if the space has no encoder."""

    def dump(self) -> bytes:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        tokenizer = np.frombuffer(self.tokenizer.encode(), np.uint8)
        return safetensors.numpy.save(
            arrays | vars(self.texts) | {"tokenizer": tokenizer, "examples": np.array([self.examples])}
        )

    @classmethod
    def load(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        texts = RawTexts(arrays.pop("data"), arrays.pop("bounds"))
        tokenizer = arrays.pop("tokenizer").tobytes().decode()
        return cls(arrays.pop("examples").item(), texts, tokenizer=tokenizer, **arrays)
