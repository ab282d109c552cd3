"""Find out what task the files of `init` hold, and so which space to write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from compalign_ray.corpora.guessing.keys import guess_keys
from compalign_ray.corpora.guessing.summary import summarise
from compalign_ray.corpora.guessing.tagged import TaggedSummary, tagged_keys
from compalign_ray.corpora.languages import ENGLISH
from compalign_ray.corpora.readers.tagging.recognising import are_tags_of_tokens
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import is_collection
from compalign_ray.progress import SILENT
from compalign_ray.space.first_space import check_task, write_space
from compalign_ray.space.first_tagging_space import write_tagging_space

Files = Mapping[str, str | list[str]]


@dataclass(frozen=True)
class Draft:
    """A space that lacks only its name and its embeddings."""

    language: str
    remarks: list[str]
    """What was found and guessed, for the user."""
    write: Callable[..., str]
    """Returns the YAML, given the name and the keywords `vectors`, `folder` and `encoder`."""


def draft_space(files: Files, paths: Sequence[Path], saving: TableOptions, given: dict[str, Any]) -> Draft:
    """`files` names the splits' files, `paths` has them on this machine, and `given` has the keys that the user set."""
    if keys := tagged_keys(paths[0], given):
        return _tagging_draft(files, paths[0], keys | given)
    # These two are refused before a large table is read.
    check_task({**files, **{key: given[key] for key in ("language", "target") if key in given}})
    table_keys, remarks = guess_keys(paths[0], saving, given, paths[1:])
    summary = summarise(check_task({**files, **table_keys}), SILENT)
    if "target" not in given and are_tags_of_tokens(summary.classes):
        raise InputError(
            f"{paths[0]}: its labels are tags of tokens, such as B-PER beside O, but its sentences were not found. "
            "Make its first line a header such as sentence_id,word,tag, and give each row one token. To label each "
            "row by itself, pass --target label."
        )
    return Draft(
        summary.task.language,
        [summary.sentence(), *summary.tracing(), *remarks, *summary.remarks, *summary.notes],
        partial(write_space, files=files, summary=summary, task=table_keys),
    )


def _tagging_draft(files: Files, first: Path, keys: dict[str, Any]) -> Draft:
    if list(files) == ["train"] and isinstance(files["train"], str) and is_collection(first):
        files = {"path": files["train"]}
    keys.pop("features", None)  # which --no-features leaves empty
    for key in keys.keys() & {"text", "label"}:
        if len(keys[key]) > 1:
            raise InputError(f"--{key}: a tagger has one column of tokens and one of tags. Give it once.")
        (name,) = keys[key]
        keys[key] = int(name) if name.isdecimal() else name
    summary = TaggedSummary.of(check_task({**files, **keys}))
    if summary.task.target:
        keys["target"] = summary.task.target
    if summary.language != ENGLISH:
        keys["language"] = summary.language
    return Draft(
        summary.language,
        [summary.sentence(), *summary.notes],
        partial(write_tagging_space, files=files, summary=summary, task=keys),
    )
