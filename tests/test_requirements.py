import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDED = {canonicalize_name(each.name): each.specifier for each in map(Requirement, PROJECT["dependencies"])}


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pairs = [line.split("==") for line in lines if "==" in line]
    pins = {canonicalize_name(name): version for name, version in pairs}
    assert [name for name, allowed in NEEDED.items() if pins[name] not in allowed] == []


def test_versions_that_cannot_work_or_are_unsafe_are_excluded():
    pythons = SpecifierSet(PROJECT["requires-python"])
    assert list(pythons.filter(["3.10", "3.11", "3.13.9", "3.14"])) == ["3.11", "3.13.9"]
    assert "5.9" not in NEEDED["sentence-transformers"]


def test_the_extra_of_the_first_release_can_still_be_asked_for():
    assert "encoder" in PROJECT["optional-dependencies"]
