"""Tables in Excel workbooks."""

import re
import warnings
import zipfile
from typing import IO, Any

from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Rows
from compalign_ray.errors import InputError, suggest
from compalign_ray.inputs.archives import check_zip, seekable

_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read_rows(stream: IO[bytes], place: str, options: TableOptions) -> Rows:
    """Yield the rows of the named sheet, or of the only visible one that holds anything."""
    with seekable(stream, place) as file:
        sheet = _choose_sheet(_open_workbook(file, place), place, options.sheet)
        if sheet is None:
            return
        for number, values in enumerate(sheet.values, start=1):
            if number >= options.first_line:
                yield number, [_unescaped(cell) if "_x00" in cell else cell for cell in as_cells(values)]


def _unescaped(cell: str) -> str:
    """Restore the control characters that Excel writes as `_x000D_` and the like. Any line break is a line feed."""
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")


def _open_workbook(file: IO[bytes], place: str) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            check_zip(archive, place)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise InputError(f"{place} is not an xlsx workbook, or it has a password. Save it again as .xlsx.") from None
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
    return book


def _choose_sheet(book: Any, place: str, name: str | None) -> Any:
    """Return the sheet to read, or None if the workbook is empty."""
    if name is not None:
        if name not in book.sheetnames:
            raise InputError(f"{place} has no sheet {name!r}. {suggest(name, book.sheetnames)}")
        return book[name]
    filled = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and any(map(any, sheet.values))]
    if len(filled) > 1:
        titles = ", ".join(sheet.title for sheet in filled)
        raise InputError(f"{place} has several sheets: {titles}. Name one with the option `sheet`.")
    return filled[0] if filled else None
