"""The rules that turn a corpus's files into splits, and a space into trials. A study keeps those it began with."""

import unicodedata
from typing import Literal

from compalign_ray.section import Section


class Rules(Section):
    """The defaults are for new studies. A change that would give a study other rows or trials is a new value here."""

    splitting: Literal["stable", "like-copies", "exact-copies"] = "stable"
    """How splits are drawn. The last two draw anew after any change, and differ in the copies that stay together."""
    rare_classes: Literal["left-out", "kept"] = "left-out"
    """What becomes of a table's few classes of one or two rows, unless `task.min_class_size` says."""
    unicode: Literal["composed", "as-given"] = "composed"
    """Whether texts and labels are put in Unicode's form NFC, in which `é` is always one character."""
    annotations: Literal["majority", "first"] = "majority"
    """Which label counts where a task of Label Studio has several annotations."""
    json_keys: Literal["joined", "as-given"] = "joined"
    """Whether keys that differ only in case and spacing, in different JSON objects, are one column."""
    label_vectors: Literal["by-place", "as-lists"] = "by-place"
    """Whether a label such as [0, 1, 0] marks the class at place 1, or lists the classes 0 and 1."""
    class_numbers: Literal["named", "as-given"] = "named"
    """Whether the class numbers in a Parquet file get the names that are stored with them."""
    defaults: Literal["best-known", "general"] = "best-known"
    """Whether a model's defaults are the best that are known for this task, or the same on every task."""

    def normalised(self, text: str) -> str:
        return unicodedata.normalize("NFC", text) if self.unicode == "composed" else text
