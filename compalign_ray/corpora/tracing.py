"""Where each row of a user's table came from. No trial reads these columns, so they change no trial's id."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

FILE = "file"
LINE = "line"
"""The line on which a row starts, or its number in a format that has no lines."""
ID = "id"
"""The row's cell in the column `task.id`, as text."""


def file_names(locations: Sequence[str]) -> list[str]:
    """Name each file without its folders, but for those that tell it from another.

    Example:
        >>> file_names(["/data/october/export.csv", "/data/november/export.csv", "/data/test.csv"])
        ['october/export.csv', 'november/export.csv', 'test.csv']
    """
    paths = [PurePath(location).parts for location in locations]
    names = []
    for parts in paths:
        length = 1
        while any(other != parts and other[-length:] == parts[-length:] for other in paths):
            length += 1
        names.append(str(PurePath(*parts[-length:])).encode(errors="replace").decode())
    return names


def origins(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return those of the columns FILE, LINE and ID that the rows have. A published corpus has none."""
    return {name: rows[name] for name in (FILE, LINE, ID) if name in rows.column_names}


def place_of(rows: pa.Table, number: int) -> str:
    """Say where a row stands, as in " (a.csv, line 7, id 'T-12')", or return "" if that is not known."""
    origin = {name: column[number].as_py() for name, column in origins(rows).items()}
    if not origin:
        return ""
    return f" ({origin[FILE]}, {line_text(origin[LINE], origin.get(ID))})"


def line_text(line: int, row_id: str | None) -> str:
    return f"line {line}, id {row_id[:60]!r}" if row_id else f"line {line}"


def repeated_ids(rows: pa.Table) -> list[str]:
    """Warn of ids that stand in several training rows, as they do where two exports overlap."""
    if ID not in rows.column_names:
        return []
    rows = rows.filter(pc.field("split") == "train")
    ids = rows[ID].to_pylist()
    repeated = [row_id for row_id, count in Counter(filter(None, ids)).items() if count > 1]
    if not repeated:
        return []
    first = ids.index(repeated[0])
    second = ids.index(repeated[0], first + 1)
    subject = "1 id stands" if len(repeated) == 1 else f"{len(repeated):,} ids stand"
    return [
        f"{subject} in more than one row, such as the row{place_of(rows, first)} and the row{place_of(rows, second)}. "
        "All are used. If the files overlap, remove the repeats; if such rows belong together, set task.group."
    ]
