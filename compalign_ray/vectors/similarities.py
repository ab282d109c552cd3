"""Files of word pairs with a score of how alike people found them, such as SimLex-999 and WordSim-353."""

import csv
from pathlib import Path

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.tables.labels import NUMBER
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import explained, members

Pair = tuple[str, str, float]
_DELIMITERS = "\t;,| "


def read_similarities(path: Path, place: str) -> list[Pair]:
    """Read two words, perhaps a tag, and a score from each line. Comments and a header are left out."""
    with explained(path):
        files = [list(text_lines(member.stream, member.place, "utf-8")) for member in members(path)]
    if len(files) != 1:
        raise InputError(f"{place} holds {len(files)} files. Give the one with the pairs.")
    numbered = ((number, line.strip()) for number, line in enumerate(files[0], start=1))
    lines = [(number, line) for number, line in numbered if line.strip(_DELIMITERS) and not line.startswith("#")]
    if not lines:
        raise InputError(f"{place} holds no pairs. Give two words and a score on each line.")
    last = lines[-1][1]
    delimiter = next((mark for mark in _DELIMITERS if last.count(mark) >= 2), "\t")
    column = 2 if _has_score(_cells(last, delimiter), 2) else 3
    pairs = []
    for number, line in lines:
        cells = _cells(line, delimiter)
        if _has_score(cells, column):
            pairs.append((cells[0], cells[1], float(cells[column])))
        elif number > lines[0][0] or len(lines) == 1:
            raise InputError(
                f"{place}, line {number}: give two words, perhaps a tag, and a score with a decimal point, with tabs "
                "between."
            )
    return pairs


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))]


def _has_score(cells: list[str], column: int) -> bool:
    return len(cells) > column and bool(NUMBER.fullmatch(cells[column]))
