"""fastText's format: a text on each line, among whose words each label stands as `__label__NAME`."""

import re
from collections.abc import Iterable

from compalign_ray.corpora.readers.text import whole_lines
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.table import Keys, Rows

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*", re.IGNORECASE)


def is_labelled(line: str) -> bool:
    """Tell a line of this format from a row of a CSV file, in which a label runs on into the next cell."""
    label = _LABEL.search(line)
    return label is not None and not re.search(r'[,;|"]', label[1])


def rows(lines: Iterable[str], first: int) -> Rows:
    """Yield a header, and then the text and the label of each line. Several labels become a list."""
    yield 0, Keys(["text", "label"], invented=True)
    for number, line in enumerate(whole_lines(lines), start=first):
        labels = list(dict.fromkeys(_LABEL.findall(line)))
        yield number, as_cells([_LABEL.sub("", line).strip(), labels if len(labels) > 1 else "".join(labels)])
