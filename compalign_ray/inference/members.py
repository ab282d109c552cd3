"""The members of an exported ensemble, which share their frozen encoders."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from compalign_ray.inference.encoders import FrozenEncoders
from compalign_ray.inference.folder import ExportedModel
from compalign_ray.inference.manifest import MEMBERS
from compalign_ray.tasks.examples import Examples


class _SharedEncoders(FrozenEncoders):
    """Remembers its last pass, since every member asks about the same texts."""

    asked: tuple[list[str], list[list[str]]] | None = None

    def add_to(self, examples: Examples, texts: list[str], tokens: list[list[str]]) -> Examples:
        if self.asked != (texts, tokens):
            self.encoded = super().add_to(replace(examples, text_views={}), texts, tokens)
            self.asked = (texts, tokens)
        pooled = examples.text_views | self.encoded.text_views
        return replace(examples, text_views=pooled, token_views=self.encoded.token_views)


class Member(ExportedModel):
    def __init__(self, root: Path, folder: Path, description: dict[str, Any], encoders: FrozenEncoders) -> None:
        self.root = root
        self.location = str(folder)
        self.description = description
        self._load(folder)
        self.frozen = encoders


AnyMember = TypeVar("AnyMember", bound=Member)


def load_members(ensemble: ExportedModel, folder: Path, member_type: type[AnyMember]) -> list[AnyMember]:
    described = ensemble.description
    encoders = _SharedEncoders(folder, described["encoder_views"])
    common = {key: value for key, value in described.items() if key != MEMBERS}
    common["encoder_views"] = {}  # the members share `encoders`
    return [
        member_type(ensemble.root, folder / MEMBERS / str(number), common | member, encoders)
        for number, member in enumerate(described[MEMBERS])
    ]
