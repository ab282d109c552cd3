"""How a table file is saved."""

from pydantic import field_validator

from compalign_ray.section import Count, Section


class TableOptions(Section):
    """How a table file is saved, where that cannot be read off the file."""

    encoding: str = "utf-8"
    header_row: Count = 1
    sheet: str | None = None
    quotes: bool | None = None
    """Whether `"` encloses cells. By default it does, and a file that could be read either way is refused."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            b"a".decode(name, "ignore")
        except LookupError:
            raise ValueError(f"There is no encoding {name!r}. Common ones are utf-8, cp1252 and utf-16.") from None
        return name
