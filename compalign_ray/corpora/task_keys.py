"""The keys of a space's `task`. `task.TaskSpec` checks them against the format."""

from typing import Literal

from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.section import Count, Section


class Limit(Section):
    train: Count | None = None
    dev: Count | None = None
    test: Count | None = None


class TaskKeys(TableOptions):
    format: str
    target: str | None = None
    path: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    text: str = "text"
    text2: str | None = None
    label: str = "label"
    group: str | None = None
    limit: Limit = Limit()
    language: str = "en"
    metric: str = "accuracy"
    dev_from: Literal["train", "test"] = "train"
    unlabelled: str | None = None
    tags: Literal["given", "predicted"] = "given"
    parser: str | None = None


COMMON_KEYS = ("format", "target", "limit", "language", "metric", "dev_from")
"""Every format takes these."""
