"""The source files of a user's own code, which are hashed into trial ids and sent to a cluster's nodes."""

import ast
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from compalign_ray.identity import digest


@dataclass(frozen=True)
class OwnCode:
    """A user's own module, and whatever that imports from the same folder."""

    folder: Path
    """The folder from which the module's top package is imported."""
    files: list[Path]

    def digest(self) -> str:
        """Hash the code. Comments and layout do not count."""
        return digest([ast.unparse(ast.parse(file.read_bytes())) for file in self.files])[:16]

    def to_ship(self) -> set[str]:
        """Return the top modules and packages that workers need. An installed one must be installed on every node."""
        if _is_installed(self.folder):
            return set()
        return {str(self.folder / file.relative_to(self.folder).parts[0]) for file in self.files}


def _is_installed(folder: Path) -> bool:
    return folder.is_relative_to(sysconfig.get_path("purelib"))


def own_code(name: str) -> OwnCode:
    """Find the source of `module:variable`, which has been imported already."""
    module = name.partition(":")[0]
    file = Path(str(sys.modules[module].__file__)).absolute()
    folder = file.parents[module.count(".") + (file.name == "__init__.py")]
    if _is_installed(folder):
        return OwnCode(folder, [file])
    return OwnCode(folder, sorted(_imported_beside(file, folder)))


def _imported_beside(first: Path, folder: Path) -> set[Path]:
    """Follow the import statements, also those inside functions, to every source file under `folder`."""
    found = {first}
    unread = [first]
    while unread:
        file = unread.pop()
        for parts in _imported_names(file, folder):
            for depth in range(1, len(parts) + 1):
                stem = folder.joinpath(*parts[:depth])
                for source in (stem.with_suffix(".py"), stem / "__init__.py"):
                    if source.is_file() and source not in found:
                        found.add(source)
                        unread.append(source)
    return found


def _imported_names(file: Path, folder: Path) -> list[tuple[str, ...]]:
    """Return each dotted name that the file may import, and its own package's. This product's own are left out."""
    package = file.parent.relative_to(folder).parts
    names = [package]
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [tuple(alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            names += [(*start, *module, alias.name) for alias in node.names]
    return [parts for parts in names if parts[:1] != ("compalign_ray",)]
