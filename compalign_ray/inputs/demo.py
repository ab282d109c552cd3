"""The demo's data: generated reviews, and three generated views that each know part of their words.

A review's label is the sign of its opinion words, and "not" reverses the word after it, so word order
matters. Each view lacks a third of the opinion words, and has its own axes, width and scale.
"""

import csv
import io
from pathlib import Path

import numpy as np

from compalign_ray.errors import InputError, suggest
from compalign_ray.inputs.cache import drafting
from compalign_ray.inputs.copies import cached_copy
from compalign_ray.progress import SILENT, Reporter

PREFIX = "generated:"
_REVISION = 1
_OPINIONS = {f"{stem}{i}": sign for stem, sign in (("good", 1), ("bad", -1)) for i in range(45)}
_FILLERS = [f"word{i}" for i in range(200)]
_VIEWS = {"a.vec": (0, 16, 1.0), "b.vec": (1, 24, 5.0), "c.vec": (2, 20, 0.2)}  # which third, width, scale
_REVIEWS = {"train.csv": 1200, "dev.csv": 300, "test.csv": 300}


def _reviews(count: int, rng: np.random.Generator) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(["text", "label"])
    for _ in range(count):
        phrases = rng.choice(_FILLERS, rng.integers(4, 14)).tolist()
        total = 0
        for word in rng.choice(list(_OPINIONS), rng.choice([1, 3])):
            negated = rng.random() < 0.2
            total += -_OPINIONS[word] if negated else _OPINIONS[word]
            phrases.append(f"not {word}" if negated else word)
        writer.writerow([" ".join(rng.permutation(phrases)), "positive" if total > 0 else "negative"])
    return out.getvalue()


def _vectors(lacking: int, width: int, scale: float, rng: np.random.Generator) -> str:
    polarity, opinion, negation = rng.normal(size=(3, width))
    meanings = {word: sign * polarity + opinion for i, (word, sign) in enumerate(_OPINIONS.items()) if i % 3 != lacking}
    meanings |= dict.fromkeys(_FILLERS, np.zeros(width)) | {"not": 2 * negation}
    rows = (
        " ".join([word, *(f"{x:.4f}" for x in scale * (meaning + 0.7 * rng.normal(size=width)))])
        for word, meaning in meanings.items()
    )
    return "\n".join(rows) + "\n"


def generate(name: str, reporter: Reporter = SILENT) -> Path:
    """Return the path of one of the demo's files."""
    names = [*_REVIEWS, *_VIEWS]
    if name not in names:
        raise InputError(f"There is no generated file {name!r}. {suggest(name, names)}")

    def make(path: Path) -> None:
        rng = np.random.default_rng(names.index(name))
        text = _reviews(_REVIEWS[name], rng) if name in _REVIEWS else _vectors(*_VIEWS[name], rng)
        with drafting(path) as draft:
            draft.write_bytes(text.encode())

    return cached_copy(f"demo-{_REVISION}/{name}", make, reporter)
