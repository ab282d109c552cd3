"""Text without labels, for the consensus steps and for trained views."""

from pathlib import Path

import pyarrow as pa

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.row_layout import joined_text
from compalign_ray.corpora.tables.cells import text_of
from compalign_ray.corpora.tables.files import TABLE_SUFFIXES
from compalign_ray.corpora.tables.titles import open_with_columns
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import explained, members


def read_unlabelled(path: Path, task: TaskSpec) -> pa.Array:
    """Read a table's text columns, or each line of a text file or of the `.txt` files in a folder or archive."""
    if TABLE_SUFFIXES.intersection(path.suffixes):
        table = open_with_columns(path, task, task.text_parts)
        sides = [task.text_parts, [task.text2]] if task.text2 else [task.text_parts]
        places = [[table.column(name, "task.text") for name in names] for names in sides]
        texts = [joined_text([text_of(row[n]) for n in side]) for _, row in table.rows() for side in places]
    else:
        with explained(path):
            files = (member for member in members(path) if member.name.endswith(".txt") or member.place == str(path))
            texts = [line for member in files for line in text_lines(member.stream, member.place, task.encoding)]
    cleaned = (task.rules.normalised(task.reader.clean(text)).strip() for text in texts)
    texts = [text for text in cleaned if text]
    if not texts:
        raise InputError(
            f"task.unlabelled: {path} holds no text. Give a table, or .txt files with a text on each line."
        )
    return pa.array(texts, pa.large_string())
