"""A commented space for a user's own table, sized to the data and with its controls."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compalign_ray.corpora.guessing import Guess
from compalign_ray.errors import InputError
from compalign_ray.inputs import demo
from compalign_ray.inputs.downloads import VECTORS
from compalign_ray.store.location import is_s3

SMALL_WORDS = 300_000
LARGE_WORDS = 3_000_000


@dataclass(frozen=True)
class _Budget:
    samples: int
    hidden: int
    max_epochs: int
    grace_epochs: int


def _budget(words: int) -> _Budget:
    if words <= SMALL_WORDS:
        return _Budget(samples=4, hidden=64, max_epochs=8, grace_epochs=2)
    if words <= LARGE_WORDS:
        return _Budget(samples=3, hidden=64, max_epochs=5, grace_epochs=2)
    return _Budget(samples=2, hidden=128, max_epochs=4, grace_epochs=1)


def write_space(
    data: str,
    guess: Guess,
    task: dict[str, object],
    vectors: Sequence[str],
    folder: Path | None,
    encoder: str | None = None,
) -> str:
    """Return the YAML of a space for the table at `data`. `task` holds further keys of the task.

    Paths inside `folder`, where the space will be saved, are relative. Without a folder, all are absolute.
    """
    views = _word_views(vectors, folder)
    models = ["ngram-linear", "sum-of-words", "bilstm-max"]
    if len(views) > 1:
        models.append("align-embed-separate")
    view_sets = []
    if encoder:
        words = "+".join(views)
        name = "sentences_" if "sentences" in views else "sentences"
        views[name] = _encoder_view(encoder)
        models.append("linear-probe")
        view_sets = [words, f"{words}+{name}"]
    keys = {"train": _location(data, folder), "text": guess.text, "label": guess.label, **task}
    lines = [
        f"name: {_quoted(Path(data).name.partition('.')[0])}",
        *_task_lines(keys, guess),
        *_embeddings_lines(views, pretrained=bool(vectors)),
        *_grid_lines(models, view_sets),
        *_search_lines(guess),
    ]
    return "\n".join(lines) + "\n"


def _task_lines(keys: dict[str, object], guess: Guess) -> list[str]:
    lines = [
        "task:",
        "  format: table",
        "  # A tenth is set aside for test and a tenth for dev, unless you add `test: FILE` and `dev: FILE`.",
        "  # If several rows come from one author or thread, add `group: COLUMN` to keep them in one split.",
        *(f"  {key}: {_quoted(value)}" for key, value in keys.items()),
    ]
    if guess.uneven:
        lines.append("  metric: macro-f1  # the classes are uneven, so accuracy would reward ignoring the rare ones")
    return lines


def _embeddings_lines(views: dict[str, str], *, pretrained: bool) -> list[str]:
    lines = ["embeddings:", *(f"  {_quoted(name)}: {view}" for name, view in views.items())]
    if not pretrained:
        lines += [
            "  # These are trained on your own text, so they need no download. Pretrained vectors mostly do better:",
            "  # glove: glove-840b  # English; 2 GB, downloaded once",
            "  # mine: {path: vectors.vec}",
        ]
    return lines


def _grid_lines(models: list[str], view_sets: list[str]) -> list[str]:
    lines = [
        "grid:",
        "  # The first two are controls: no vectors, and no word order. The others are compared with the first.",
        f"  model: [{', '.join(models)}]",
    ]
    if view_sets:
        lines.append(f"  views: {_quoted(view_sets)}  # words alone, and beside the encoder")
    return lines


def _search_lines(guess: Guess) -> list[str]:
    budget = _budget(guess.words)
    lines = [
        "search:",
        "  lr: {loguniform: [1e-3, 6e-3]}",
        f"samples: {budget.samples}  # trials for each model",
        "fixed:",
        f"  hidden: {budget.hidden}",
        f"  batch_size: {32 if guess.classes.total() < 20_000 else 64}",
        "  lr_decay: 0.8",
        "  input_dropout: 0.3",
        "  dropout: 0.3",
    ]
    if guess.uneven:
        lines.append("  class_weights: balanced")
    return [
        *lines,
        f"asha: {{max_epochs: {budget.max_epochs}, grace_epochs: {budget.grace_epochs}}}  # weak trials stop early",
        "confirm: {seeds: 3}  # each winner is trained again this often, and only then sees the test split",
    ]


def _word_views(vectors: Sequence[str], folder: Path | None) -> dict[str, str]:
    """Return each view's YAML by its name, which is the first word of the file's."""
    views: dict[str, str] = {}
    for source in vectors:
        if source in VECTORS:
            view = source
        elif is_s3(source) or os.path.exists(os.path.expanduser(source)):
            view = f"{{path: {_quoted(_location(source, folder))}}}"
        else:
            raise InputError(f"--vectors: {source} is neither a file nor one of {', '.join(VECTORS)}.")
        name = re.split(r"\W", Path(source).name)[0] or "vectors"
        while name in views:
            name += str(len(views) + 1)
        views[name] = view
    return views or {"trained": "{train: fasttext, epochs: 15}"}


def _encoder_view(encoder: str) -> str:
    if "://" in encoder:
        raise InputError("--encoder takes a name on the Hugging Face hub or a local folder, and not an address.")
    source = os.path.abspath(encoder) if os.path.isdir(encoder) else encoder
    return f"{{encoder: {_quoted(source)}}}"


def _location(source: str, folder: Path | None) -> str:
    """Return how a space that is saved in `folder` names a file."""
    if is_s3(source) or source.startswith(demo.PREFIX):
        return source
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if folder and path.is_relative_to(folder):
        return str(path.relative_to(folder))
    return str(path)


def _quoted(value: object) -> str:
    """Write a value as JSON, which is YAML too and leaves no doubt that a name is text."""
    return json.dumps(value, ensure_ascii=False)
