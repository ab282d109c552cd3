"""A commented space for a user's own table, sized to the data and with its controls."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compalign_ray.corpora.guessing.summary import Summary
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.section import SpaceFault
from compalign_ray.space.first_encoder import FoundEncoder
from compalign_ray.space.first_lines import (
    PRECISION,
    Size,
    closing_lines,
    file_keys,
    offline_embeddings,
    opening_lines,
    quoted,
    sampling_lines,
    size_for,
    split_comments,
    unused_name,
    word_views,
)
from compalign_ray.space.loading import validate

FEW_ROWS = 5000
LONG_WORDS = 500_000
"""A small encoder takes some minutes for this many words on two cores."""
MANY_LABELS = 20
"""With more labels than this, a new head needs more steps than `quick-tune` takes."""
_PLAIN_KEYS = ("header_row", "target")
"""Their values are checked words or numbers, which need no quotes."""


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
    views = word_views(vectors, folder)
    size = size_for(summary.words)
    lines = [*opening_lines(name, size), *_task_lines(file_keys(files, folder) | task, summary)]
    balanced = _weighs_classes(summary, task)
    if encoder:
        lines += _lines_with_encoder(summary, size, views, encoder, balanced=balanced)
    else:
        lines += _offline_lines(summary, size, views, balanced=balanced)
    return "\n".join(lines) + "\n"


def _task_lines(keys: dict[str, object], summary: Summary) -> list[str]:
    lines = ["task:", "  format: table", *split_comments(keys)]
    lines.append("  # If several rows come from one author or thread, add `group: COLUMN` to keep them in one split.")
    for key, value in keys.items():
        if key in ("text", "text2", "label") and not summary.task.has_header and str(value).isdecimal():
            value = int(str(value))
        if key == "features":
            lines.append("  # `predict` will need these columns too. Take out any that is not known by then.")
        lines.append(f"  {key}: {value if key in _PLAIN_KEYS else quoted(value)}")
    if summary.task.labels and "labels" not in keys:
        lines.append("  labels:  # each spelling, and the class that it stands for")
        lines += [f"    {quoted(spelling)}: {quoted(name)}" for spelling, name in summary.task.labels.items()]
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
    summary: Summary, size: Size, given_views: dict[str, str], encoder: FoundEncoder, *, balanced: bool
) -> list[str]:
    text, tokens, words = (unused_name(name, given_views) for name in ("text", "tokens", "words"))
    source = quoted(encoder.source)
    views = {text: f"{{encoder: {source}}}  # a vector for each text"}
    models = [_first_baseline(summary), "linear-probe", *(["named-probe"] if summary.names_can_help else [])]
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
        *(f"  {quoted(name)}: {view}" for name, view in (views | given_views).items()),
        "grid:",
        "  # The first two are strong baselines, and every cell is compared with the first.",
        f"  model: [{', '.join(models)}]",
        f"  views: {quoted([text, *in_order])}  # each model takes those that it can read",
        *sampling_lines(size),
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
        PRECISION,
        *closing_lines(size),
        "  student: true  # adds a small, fast cell with no transformer, which learns from the ensemble",
    ]


def _first_baseline(summary: Summary) -> str:
    """Return the model that even the shortest budget runs. On a large corpus, n-grams of characters are slow."""
    is_binary = summary.task.kind.has_classes and len(summary.classes) == 2
    return "nb-linear" if is_binary and summary.words > LONG_WORDS else "ngram-linear"


def _further_baselines(summary: Summary) -> list[str]:
    if summary.words <= LONG_WORDS:
        return []
    return [model for model in ("bigram-linear", "ngram-linear") if model != _first_baseline(summary)]


def _tuner(summary: Summary, size: Size) -> str:
    """Return the model that tunes the encoder. Each takes much of a budget, so a space has just one."""
    if summary.has_few_examples and summary.task.kind.has_classes:
        return "contrastive-tune"
    return "fine-tune" if size.on_card or len(summary.classes) > MANY_LABELS else "quick-tune"


def _offline_lines(summary: Summary, size: Size, given_views: dict[str, str], *, balanced: bool) -> list[str]:
    models = [_first_baseline(summary), "sum-of-words", "bilstm-max", *_further_baselines(summary)]
    if len(given_views) > 1:
        models.append("align-embed-separate")
    lines = offline_embeddings(given_views)
    lines += [
        "grid:",
        "  # The first two are controls: no vectors, and no word order. The others are compared with the first.",
        f"  model: [{', '.join(models)}]",
        *sampling_lines(size),
        "fixed:",
        f"  hidden: {size.hidden}",
        f"  batch_size: {_batch_size(summary)}",
        "  lr_decay: 0.8",
        "  input_dropout: 0.3",
        "  dropout: 0.3",
    ]
    if balanced:
        lines.append("  class_weights: balanced")
    return [*lines, *closing_lines(size)]


def _batch_size(summary: Summary) -> int:
    return 32 if summary.rows < 20_000 else 64
