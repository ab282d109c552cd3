"""A commented space for a user's own tagged tokens, sized to the data and with its baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from compalign_ray.corpora.guessing.tagged import TaggedSummary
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

_OTHER_TARGETS = {
    "spans": "`tags` would score each token's tag by itself",
    "tags": "`spans` would score runs of one label by F1",
    "upos": "or xpos",
    "xpos": "or upos",
}
_BASELINE = "  # The first is a strong baseline that needs no vectors, and every cell is compared with it."


def write_tagging_space(
    name: str,
    files: Mapping[str, str | list[str]],
    summary: TaggedSummary,
    task: dict[str, object],
    vectors: Sequence[str],
    folder: Path | None,
    encoder: FoundEncoder | None,
) -> str:
    """Return the YAML of a space. The arguments are those of `write_space`, and `task` has the `format`."""
    size = size_for(summary.words)
    views = word_views(vectors, folder)
    lines = [*opening_lines(name, size), *_task_lines(task, file_keys(files, folder))]
    if encoder and encoder.layers:
        lines += [*_lines_with_encoder(size, views, encoder.source, encoder.layers), PRECISION]
    else:
        lines += [*offline_embeddings(views), "grid:", _BASELINE, "  model: [feature-crf, bilstm-tagger]"]
    return "\n".join([*lines, *sampling_lines(size), *closing_lines(size)]) + "\n"


def _task_lines(task: dict[str, object], files: dict[str, object]) -> list[str]:
    lines = ["task:", f"  format: {task['format']}", *([] if "path" in files else split_comments(files))]
    lines += [f"  {key}: {quoted(value)}" for key, value in (files | task).items() if key not in ("format", "target")]
    if target := task.get("target"):
        lines.append(f"  target: {target}  # {_OTHER_TARGETS[str(target)]}")
    return lines


def _lines_with_encoder(size: Size, given_views: dict[str, str], source: str, layers: int) -> list[str]:
    tokens = unused_name("tokens", given_views)
    views = {tokens: f"{{tokens: {quoted(source)}, layer: {-(-layers // 2)}}}  # each token, from a middle layer"}
    read = [tokens, *(["+".join(given_views), "+".join([*given_views, tokens])] if given_views else [])]
    return [
        "embeddings:",
        *(f"  {quoted(name)}: {view}" for name, view in (views | given_views).items()),
        "grid:",
        _BASELINE,
        f"  model: [feature-crf, bilstm-tagger, {'fine-tune' if size.on_card else 'quick-tune'}]",
        f"  views: {quoted(read)}  # each model takes those that it can read",
    ]
