"""What every part of a search space has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from compalign_ray.errors import suggest

Where = tuple[str | int, ...]


class SpaceFault(Exception):
    """A fault at one place of a space. The loader adds the file and the line."""

    def __init__(self, where: Where, message: str) -> None:
        super().__init__(message)
        self.where = where


def no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Give a number.")
    return value


Count = Annotated[int, BeforeValidator(no_flag), Field(ge=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(SpaceFault((key,), f"There is no such key. {suggest(key, cls.model_fields)}"))
        return {key: value for key, value in data.items() if value is not None}
