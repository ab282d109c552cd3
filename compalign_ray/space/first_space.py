"""A commented space for a user's own table, sized to the data and with its controls."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from compalign_ray.corpora.guessing import Guess
from compalign_ray.errors import InputError
from compalign_ray.inputs.downloads import VECTORS

SMALL_WORDS, LARGE_WORDS = 300_000, 3_000_000


def _quoted(value: object) -> str:
    """JSON is YAML, and leaves no doubt that a name is text."""
    return json.dumps(value, ensure_ascii=False)


def _views(vectors: Sequence[str], folder: Path) -> dict[str, str]:
    views: dict[str, str] = {}
    for source in vectors:
        if source not in VECTORS and "://" not in source and not os.path.exists(source):
            raise InputError(f"--vectors: {source} is neither a file nor one of {', '.join(VECTORS)}.")
        name = re.split(r"\W", Path(source).name)[0] or "vectors"
        location = source if "://" in source else _relative(Path(source), folder)
        views[f"{name}{len(views) + 1}" if name in views else name] = (
            source if source in VECTORS else f"{{path: {_quoted(location)}}}"
        )
    return views or {"trained": "{train: fasttext, epochs: 15}"}


def _relative(path: Path, folder: Path) -> str:
    path = Path(os.path.abspath(path))
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def write_space(
    path: Path,
    guess: Guess,
    task: dict[str, object],
    vectors: Sequence[str],
    folder: Path,
    encoder: str | None = None,
) -> str:
    """`task` holds further keys of the task, and `folder` is where the space will be saved."""
    views = _views(vectors, folder)
    size = (guess.words > SMALL_WORDS) + (guess.words > LARGE_WORDS)
    models = ["tfidf-linear", "sum-of-words", "bilstm-max", *["align-embed-separate"] * (len(views) > 1)]
    words, whole = "+".join(views), "sentences" + "_" * ("sentences" in views)
    if encoder:
        source = os.path.abspath(encoder) if os.path.isdir(encoder) else encoder
        views[whole], models = f"{{encoder: {_quoted(source)}}}", [*models, "sentence-encoder"]
    keys = {"train": _relative(path, folder), "text": guess.text, "label": guess.label, **task}
    lines = [
        f"name: {_quoted(path.name.partition('.')[0])}",
        "task:",
        "  format: table",
        "  # A tenth is set aside for test and a tenth for dev, unless you add `test: FILE` and `dev: FILE`.",
        "  # If several rows come from one author or thread, add `group: COLUMN` to keep them in one split.",
        *(f"  {key}: {_quoted(value)}" for key, value in keys.items()),
        *["  metric: macro-f1  # the classes are uneven, so accuracy would reward ignoring the rare ones"]
        * guess.uneven,
        "embeddings:",
        *(f"  {_quoted(name)}: {view}" for name, view in views.items()),
        *[
            "  # These are trained on your own text, so they need no download. Pretrained vectors mostly do better:",
            "  # glove: glove-840b  # English; 2 GB, downloaded once",
            "  # mine: {path: vectors.vec}",
        ]
        * (not vectors),
        "grid:",
        "  # The first two are controls: no vectors, and no word order. The others are compared with the first.",
        f"  model: [{', '.join(models)}]",
        *[f"  views: {_quoted([words, f'{words}+{whole}'])}  # words alone, and beside the encoder"] * bool(encoder),
        "search:",
        "  lr: {loguniform: [1e-3, 6e-3]}",
        f"samples: {(4, 3, 2)[size]}  # trials for each model",
        "fixed:",
        f"  hidden: {(64, 64, 128)[size]}",
        f"  batch_size: {32 if guess.classes.total() < 20_000 else 64}",
        "  lr_decay: 0.8",
        "  input_dropout: 0.3",
        "  dropout: 0.3",
        *["  class_weights: balanced"] * guess.uneven,
        f"asha: {{max_epochs: {(8, 5, 4)[size]}, grace_epochs: {(2, 2, 1)[size]}}}  # weak trials stop early",
        "confirm: {seeds: 3}  # each winner is trained again this often, and only then sees the test split",
    ]
    return "\n".join(lines) + "\n"
