"""The text of a typed value, for the file formats whose cells have types."""

import json
import math
from collections.abc import Iterable
from typing import Any


def as_cells(values: Iterable[Any]) -> list[str]:
    return [_as_text(value) for value in values]


def _as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    # JSON can spell half of a surrogate pair, which no file can hold.
    return str(value).encode(errors="replace").decode()
