"""A folder or an archive with a file for each text, in a folder for each class."""

import re
from pathlib import Path, PurePosixPath

from compalign_ray.corpora.readers.text import text_lines
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.tables.table import Keys, Rows
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import members

_TEXT_SUFFIX = re.compile(r"|\.(te?xt|md|rst|eml|html?|\d+|[0-9a-f]{32})", re.IGNORECASE)


def is_text_file(name: str) -> bool:
    path = PurePosixPath(name)
    return not path.name.startswith(".") and bool(_TEXT_SUFFIX.fullmatch(path.suffix))


def read_rows(path: Path, names: list[str], options: TableOptions) -> Rows:
    """Yield a header, and then a row for each text file among `names`, in the order of the files' own names."""
    labels = _labels(path, [name for name in names if is_text_file(name)])
    texts = {
        member.name: "".join(text_lines(member.stream, member.place, options.encoding)).replace("\r\n", "\n").strip()
        for member in members(path)
        if member.name in labels
    }
    notes = []
    if others := [name for name in names if name not in labels]:
        notes.append(
            f"{path.name}: {len(others):,} files are not text files in a class's folder and are left out, "
            f"such as {min(others)}."
        )
    yield 0, Keys(["text", "label", "file"], notes=notes, invented=True)
    for number, name in enumerate(sorted(texts, key=_natural_order), start=1):
        yield number, [texts[name], labels[name], name]


def _labels(path: Path, names: list[str]) -> dict[str, str]:
    """Return the name of each file's folder. Files above the classes' folders, such as a README, are left out."""
    folders = {name: PurePosixPath(name).parent for name in names}
    deepest = max(len(folder.parts) for folder in folders.values())
    classes = {folder for folder in folders.values() if len(folder.parts) == deepest}
    roots = sorted({folder.parent for folder in classes})
    strays = sorted(set(folders.values()) - classes - {roots[0], *roots[0].parents})
    if len(roots) > 1 or strays:
        raise InputError(
            f"{path} has texts in folders of folders, such as {min(classes)} and {max(strays or classes)}, so the "
            "classes are unclear. Give the folder that holds just one folder for each class; if there is one such "
            "for each split, name them as train, dev and test."
        )
    return {name: folder.name for name, folder in folders.items() if folder in classes}


def _natural_order(name: str) -> tuple[list[str], str]:
    """Put 2.txt before 10.txt. An archive and its unpacked folder list their files in different orders."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", PurePosixPath(name).name)], name
