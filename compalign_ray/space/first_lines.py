"""The lines that every space of `init` has, whatever its task."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from compalign_ray.errors import InputError
from compalign_ray.inputs import demo
from compalign_ray.inputs.downloads import VECTORS
from compalign_ray.space.first_encoder import has_large_card
from compalign_ray.store.location import is_s3

SMALL_WORDS = 300_000
LARGE_WORDS = 3_000_000
PRECISION = "precision: auto  # bfloat16 where the GPU or the processor has it"
_SOBOL = "sampler: sobol  # a cell's first trial has its model's defaults, and later ones search its usual ranges"
_NOT_IN_YAML = re.compile(r"[\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Size:
    samples: int
    hidden: int
    max_epochs: int
    grace_epochs: int
    on_card: bool = False


def size_for(words: int) -> Size:
    if has_large_card():
        samples, max_epochs = (12, 8) if words <= LARGE_WORDS else (6, 5)
        return Size(samples=samples, hidden=128, max_epochs=max_epochs, grace_epochs=2, on_card=True)
    if words <= SMALL_WORDS:
        return Size(samples=4, hidden=64, max_epochs=8, grace_epochs=2)
    if words <= LARGE_WORDS:
        return Size(samples=3, hidden=64, max_epochs=5, grace_epochs=2)
    return Size(samples=2, hidden=128, max_epochs=4, grace_epochs=1)


def opening_lines(name: str, size: Size) -> list[str]:
    remark = ["# This space is sized for the GPU of the machine that wrote it."] if size.on_card else []
    return [*remark, f"name: {quoted(name)}"]


def file_keys(files: Mapping[str, str | list[str]], folder: Path | None) -> dict[str, object]:
    """Return the keys of a task that name its files, for a space that is saved in `folder`."""
    return {
        split: _location(named, folder) if isinstance(named, str) else [_location(file, folder) for file in named]
        for split, named in files.items()
    }


def split_comments(keys: Collection[str]) -> list[str]:
    tenth = "A late tenth" if "date" in keys else "A tenth"
    drawn = [split for split in ("test", "dev") if split not in keys]
    return [f"  # {tenth} of train is set aside for {split}, unless you add `{split}: FILE`." for split in drawn]


def offline_embeddings(given_views: dict[str, str]) -> list[str]:
    views = given_views or {"trained": "{train: fasttext, epochs: 15}"}
    lines = ["embeddings:", *(f"  {quoted(name)}: {view}" for name, view in views.items())]
    if not given_views:
        lines += [
            "  # These are trained on your own text, so they need no download. Pretrained vectors mostly do better:",
            "  # glove: glove-840b  # English; 2 GB, downloaded once",
            "  # mine: {path: vectors.vec}",
        ]
    return lines


def sampling_lines(size: Size) -> list[str]:
    return [_SOBOL, f"samples: {size.samples}  # trials for each cell; with `run --budget`, time decides instead"]


def closing_lines(size: Size) -> list[str]:
    return [
        f"asha: {{max_epochs: {size.max_epochs}, grace_epochs: {size.grace_epochs}}}  # weak trials stop early",
        "confirm:",
        "  seeds: 3  # each winner is trained again this often, and only then sees the test split",
        "  ensemble: true  # adds a cell that averages the winners which help one another",
    ]


def unused_name(name: str, taken: dict[str, str]) -> str:
    while name in taken:
        name += "_"
    return name


def word_views(vectors: Sequence[str], folder: Path | None) -> dict[str, str]:
    """Return each view's YAML by its name, which is the first word of the file's."""
    views: dict[str, str] = {}
    for source in vectors:
        if source in VECTORS:
            view = source
        elif is_s3(source) or os.path.exists(os.path.expanduser(source)):
            view = f"{{path: {quoted(_location(source, folder))}}}"
        else:
            raise InputError(f"--vectors: {source} is neither a file nor one of {', '.join(VECTORS)}.")
        name = re.split(r"\W", Path(source).name)[0] or "vectors"
        while name in views:
            name += str(len(views) + 1)
        views[name] = view
    return views


def _location(source: str, folder: Path | None) -> str:
    """Return how a space that is saved in `folder` names a file."""
    if is_s3(source) or source.startswith(demo.PREFIX):
        return source
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if folder and path.is_relative_to(folder):
        return str(path.relative_to(folder))
    return str(path)


def quoted(value: object) -> str:
    """Write a value as JSON, which is YAML too and leaves no doubt that a name is text."""
    return _NOT_IN_YAML.sub(lambda match: json.dumps(match[0])[1:-1], json.dumps(value, ensure_ascii=False))
