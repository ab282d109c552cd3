"""A commented space for a user's own table, sized to the data and with its controls."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compalign_ray.corpora.guessing.summary import Summary
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.inputs import demo
from compalign_ray.inputs.downloads import VECTORS
from compalign_ray.section import SpaceFault
from compalign_ray.space.first_encoder import FoundEncoder, has_large_card
from compalign_ray.space.loading import validate
from compalign_ray.store.location import is_s3

FEW_ROWS = 5000
SMALL_WORDS = 300_000
LARGE_WORDS = 3_000_000
LONG_WORDS = 500_000
"""A small encoder takes some minutes for this many words on two cores."""
MANY_LABELS = 20
"""With more labels than this, a new head needs more steps than `quick-tune` takes."""
_SOBOL = "sampler: sobol  # a cell's first trial has its model's defaults, and later ones search its usual ranges"
_NOT_IN_YAML = re.compile(r"[\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_PLAIN_KEYS = ("header_row", "target")
"""Their values are checked words or numbers, which need no quotes."""


@dataclass(frozen=True)
class _Size:
    samples: int
    hidden: int
    max_epochs: int
    grace_epochs: int
    on_card: bool = False


def _size(words: int) -> _Size:
    if has_large_card():
        samples, max_epochs = (12, 8) if words <= LARGE_WORDS else (6, 5)
        return _Size(samples=samples, hidden=128, max_epochs=max_epochs, grace_epochs=2, on_card=True)
    if words <= SMALL_WORDS:
        return _Size(samples=4, hidden=64, max_epochs=8, grace_epochs=2)
    if words <= LARGE_WORDS:
        return _Size(samples=3, hidden=64, max_epochs=5, grace_epochs=2)
    return _Size(samples=2, hidden=128, max_epochs=4, grace_epochs=1)


def check_task(keys: dict[str, Any]) -> TaskSpec:
    """Return the task that some options give, or refuse them as `run` would."""
    try:
        return validate({"task": {"format": "table", **keys}, "grid": {}}).task
    except SpaceFault as fault:
        option = str(fault.where[-1]).replace("_", "-").replace("features", "feature")
        raise InputError(f"--{option}: {fault}") from None


def write_space(
    name: str,
    files: Mapping[str, str | list[str]],
    summary: Summary,
    task: dict[str, object],
    vectors: Sequence[str],
    folder: Path | None,
    encoder: FoundEncoder | None = None,
) -> str:
    """Return the YAML of a space. `files` has the tables of `train`, and maybe of `dev` and `test`.

    `task` holds the other keys of the task. Paths inside `folder`, where the space will be saved, are relative.
    Without a folder, all are absolute.
    """
    keys: dict[str, object] = {
        split: _location(named, folder) if isinstance(named, str) else [_location(file, folder) for file in named]
        for split, named in files.items()
    }
    views = _word_views(vectors, folder)
    size = _size(summary.words)
    lines = [
        *(["# This space is sized for the GPU of the machine that wrote it."] if size.on_card else []),
        f"name: {_quoted(name)}",
        *_task_lines(keys | task, summary),
    ]
    balanced = _weighs_classes(summary, task)
    if encoder:
        lines += _lines_with_encoder(summary, size, views, encoder, balanced=balanced)
    else:
        lines += _offline_lines(summary, size, views, balanced=balanced)
    return "\n".join(lines) + "\n"


def _task_lines(keys: dict[str, object], summary: Summary) -> list[str]:
    lines = ["task:", "  format: table"]
    for split in ("test", "dev"):
        if split not in keys:
            tenth = "A late tenth" if "date" in keys else "A tenth"
            lines.append(f"  # {tenth} of train is set aside for {split}, unless you add `{split}: FILE`.")
    lines.append("  # If several rows come from one author or thread, add `group: COLUMN` to keep them in one split.")
    for key, value in keys.items():
        if key in ("text", "text2", "label") and not summary.task.has_header and str(value).isdecimal():
            value = int(str(value))
        if key == "features":
            lines.append("  # `predict` will need these columns too. Take out any that is not known by then.")
        lines.append(f"  {key}: {value if key in _PLAIN_KEYS else _quoted(value)}")
    if summary.task.labels and "labels" not in keys:
        lines.append("  labels:  # each spelling, and the class that it stands for")
        lines += [f"    {_quoted(spelling)}: {_quoted(name)}" for spelling, name in summary.task.labels.items()]
    if not keys.keys() & {"test", "folds", "date"} and summary.rows <= FEW_ROWS:
        lines.append("  # A tenth of so few rows resolves little. `folds: 5` tests every row, in five times the time.")
        if "id" in keys or isinstance(keys["train"], list):
            lines.append("  # But a model of folds has seen every row, which leaves none to compare a successor on.")
        else:
            lines.append("  folds: auto  # five folds under a --budget of 10m or more, and otherwise one test split")
    if summary.uneven and "metric" not in keys:
        lines.append("  metric: macro-f1  # the classes are uneven, so accuracy would reward ignoring the rare ones")
    return lines


def _weighs_classes(summary: Summary, task: dict[str, object]) -> bool:
    """Say whether the metric counts every class alike, so that the loss should too."""
    metric = str(task.get("metric", "macro-f1" if summary.uneven else "accuracy"))
    return summary.task.kind.has_classes and metric.lower().replace("_", "-") == "macro-f1"


def _lines_with_encoder(
    summary: Summary, size: _Size, given_views: dict[str, str], encoder: FoundEncoder, *, balanced: bool
) -> list[str]:
    text, tokens, words = (_unused(name, given_views) for name in ("text", "tokens", "words"))
    source = _quoted(encoder.source)
    views = {text: f"{{encoder: {source}}}  # a vector for each text"}
    models = ["ngram-linear", "linear-probe", *(["named-probe"] if summary.names_can_help else [])]
    models += _further_baselines(summary)
    tuner = _tuner(summary, size) if encoder.layers else None
    # An LSTM starts from nothing, and with few examples it stays behind the probe.
    reads_tokens = tuner not in (None, "contrastive-tune")
    in_order = []
    if encoder.layers and reads_tokens:
        middle = -(-encoder.layers // 2)
        views[tokens] = f"{{tokens: {source}, layer: {middle}}}  # one for each token, from a middle layer"
        in_order = [tokens, f"{tokens}+{text}"]
        if summary.words > LONG_WORDS and not given_views and not size.on_card:
            views[words] = f"{{words: {source}, layer: 0}}  # one for each word, which takes no time to encode"
            in_order.append(words)
    if given_views:
        in_order += ["+".join(given_views), "+".join([*given_views, tokens if reads_tokens else text])]
    if in_order:
        models.append("lstm-classify")
    if tuner:
        models.append(tuner)
    lines = [
        "embeddings:",
        *(f"  {_quoted(name)}: {view}" for name, view in (views | given_views).items()),
        "grid:",
        "  # The first two are strong baselines, and every cell is compared with the first.",
        f"  model: [{', '.join(models)}]",
        f"  views: {_quoted([text, *in_order])}  # each model takes those that it can read",
        _SOBOL,
        f"samples: {size.samples}  # trials for each cell; with `run --budget`, time decides instead",
        "fixed:",
        f"  batch_size: {_batch_size(summary)}",
    ]
    if balanced:
        lines.append("  class_weights: balanced")
    if in_order:
        hidden = size.hidden if size.on_card else 64
        lines += [
            "overrides:",
            "  - where: {model: lstm-classify}",
            f"    set: {{hidden: {hidden}, lr_decay: 0.8, input_noise: {{kind: adversarial, scale: 0.5}}}}",
        ]
    return [
        *lines,
        "precision: auto  # bfloat16 where the GPU or the processor has it",
        *_closing_lines(size),
        "  student: true  # adds a small, fast cell with no transformer, which learns from the ensemble",
    ]


def _further_baselines(summary: Summary) -> list[str]:
    return ["bigram-linear"] if summary.words > LONG_WORDS else []


def _tuner(summary: Summary, size: _Size) -> str:
    """Return the model that tunes the encoder. Each takes much of a budget, so a space has just one."""
    if summary.has_few_examples and summary.task.kind.has_classes:
        return "contrastive-tune"
    return "fine-tune" if size.on_card or len(summary.classes) > MANY_LABELS else "quick-tune"


def _offline_lines(summary: Summary, size: _Size, given_views: dict[str, str], *, balanced: bool) -> list[str]:
    views = given_views or {"trained": "{train: fasttext, epochs: 15}"}
    models = ["ngram-linear", "sum-of-words", "bilstm-max", *_further_baselines(summary)]
    if len(views) > 1:
        models.append("align-embed-separate")
    lines = ["embeddings:", *(f"  {_quoted(name)}: {view}" for name, view in views.items())]
    if not given_views:
        lines += [
            "  # These are trained on your own text, so they need no download. Pretrained vectors mostly do better:",
            "  # glove: glove-840b  # English; 2 GB, downloaded once",
            "  # mine: {path: vectors.vec}",
        ]
    lines += [
        "grid:",
        "  # The first two are controls: no vectors, and no word order. The others are compared with the first.",
        f"  model: [{', '.join(models)}]",
        _SOBOL,
        f"samples: {size.samples}  # trials for each cell; with `run --budget`, time decides instead",
        "fixed:",
        f"  hidden: {size.hidden}",
        f"  batch_size: {_batch_size(summary)}",
        "  lr_decay: 0.8",
        "  input_dropout: 0.3",
        "  dropout: 0.3",
    ]
    if balanced:
        lines.append("  class_weights: balanced")
    return [*lines, *_closing_lines(size)]


def _batch_size(summary: Summary) -> int:
    return 32 if summary.rows < 20_000 else 64


def _closing_lines(size: _Size) -> list[str]:
    return [
        f"asha: {{max_epochs: {size.max_epochs}, grace_epochs: {size.grace_epochs}}}  # weak trials stop early",
        "confirm:",
        "  seeds: 3  # each winner is trained again this often, and only then sees the test split",
        "  ensemble: true  # adds a cell that averages the winners which help one another",
    ]


def _unused(name: str, taken: dict[str, str]) -> str:
    while name in taken:
        name += "_"
    return name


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
    return views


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
    return _NOT_IN_YAML.sub(lambda match: json.dumps(match[0])[1:-1], json.dumps(value, ensure_ascii=False))
