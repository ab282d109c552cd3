"""How a table file is saved. This stands in for the package's `TableOptions`, which needs pydantic."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class TableOptions:
    encoding: str
    header_row: int | str
    names_header_row: bool
    sheet: str | None
    quotes: bool | None
    by_majority: bool = True
    joins_keys: bool = True

    @property
    def has_header(self) -> bool:
        return self.header_row != "none"

    @property
    def first_line(self) -> int:
        return int(self.header_row) if self.has_header else 1

    def with_header_row(self, line: int | str) -> Self:
        return replace(self, header_row=line)
