"""How a table file is saved."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, field_validator

from compalign_ray.section import Section


def _line_or_none(value: Any) -> int | str:
    text = str(value).lower()
    if text == "none":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise ValueError("Give the number of the header's line, from 1, or none if the table has no header.")
    return int(text)


class TableOptions(Section):
    """How a table file is saved, where that cannot be read off the file."""

    encoding: str = "utf-8"
    header_row: Annotated[int | Literal["none"], BeforeValidator(_line_or_none)] = 1
    """The header's line. Without a header, the columns are called 1, 2 and so on."""
    sheet: str | None = None
    quotes: bool | None = None
    """Whether `"` encloses cells. By default it does, and a file that could be read either way is refused."""

    @property
    def has_header(self) -> bool:
        return self.header_row != "none"

    @property
    def first_line(self) -> int:
        """The line on which the table starts."""
        return 1 if self.header_row == "none" else self.header_row

    @property
    def names_header_row(self) -> bool:
        """Whether the user gave `header_row`."""
        return "header_row" in self.model_fields_set

    def with_header_row(self, line: int | Literal["none"]) -> Self:
        return self.model_copy(update={"header_row": line})

    @property
    def by_majority(self) -> bool:
        """Whether a row's several annotations vote on its label. Otherwise the first counts."""
        return True

    @property
    def joins_keys(self) -> bool:
        """Whether `Body` in one JSON object and `body` in another are one column."""
        return True

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            b"a".decode(name, "ignore")
        except LookupError:
            raise ValueError(f"There is no encoding {name!r}. Common ones are utf-8, cp1252 and utf-16.") from None
        return name
