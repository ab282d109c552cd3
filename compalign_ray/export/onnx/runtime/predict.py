"""Print each line of FILE, or of stdin, as CSV with its prediction and probabilities.

Each line is one text, in UTF-8. For a model of pairs it is two texts with a tab between them.
A line without a word that the model knows has an empty prediction, and equal probabilities.
"""

import argparse
import hashlib
import importlib
import json
import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # where the runtime is, only `model.json` can say
    from compalign_ray.export.onnx.runtime.model import OnnxModel

CHUNK = 2048
_TABLES = (".csv", ".json", ".jsonl", ".parquet", ".xlsx")


class BadInput(Exception):
    """Something that the user supplied is wrong. The message names the place and the fix."""


def load_model(folder: Path, threads: int) -> "OnnxModel":
    """Load the model that `model.json` describes, with the runtime that was exported with it.

    An export puts this script in place ahead of its other files, so it must also run the model that was there before.
    """
    description = _read_description(folder)
    try:
        content = folder / description.get("staged_in", "")
        _check_graphs(content, description.get("files", {}))
        sys.path.insert(0, str(content))
        sys.dont_write_bytecode = True  # the folder holds only what was exported
        from compalign_ray.export.onnx.runtime.model import OnnxModel

        importlib.import_module("runtime.escaping")  # later, it may have been moved
        return OnnxModel(folder, threads)
    finally:
        if _read_description(folder) != description:  # an export has replaced the model, so start afresh
            os.execv(sys.executable, sys.orig_argv)


def _read_description(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "model.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        raise _damaged(folder / "model.json") from None


def _check_graphs(content: Path, checksums: dict[str, str]) -> None:
    """Refuse a model whose graphs are not those that were exported."""
    names = [name for name in checksums if name.startswith("graphs/")]
    if not names:
        raise BadInput("This folder's model has no ONNX graphs. Export it with --format onnx.")
    for name in names:
        try:
            with (content / name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != checksums[name]:
                    raise _damaged(content / name)
        except OSError:
            raise _damaged(content / name) from None


def _damaged(path: Path) -> BadInput:
    return BadInput(f"{path} is missing or damaged. Export or copy the model again.")


def read_rows(file: str, columns: int) -> Iterator[list[str]]:
    """Yield the text, or the pair, on each line."""
    place = "stdin" if file == "-" else file
    if file.lower().endswith(_TABLES):
        raise BadInput(f"{file} is named like a table. Give a .txt file with a text on each line.")
    try:
        with open(0 if file == "-" else file, encoding="utf-8-sig", errors="surrogateescape") as lines:
            for number, line in enumerate(lines, start=1):
                yield _row(line.removesuffix("\n"), columns, f"{place}, line {number}")
    except OSError as error:
        raise BadInput(f"Cannot read {place}: {error.strerror}. Give a file with a text on each line.") from None


def _row(line: str, columns: int, place: str) -> list[str]:
    if "\0" in line or line.encode(errors="ignore").decode() != line:
        raise BadInput(f"{place} is not text in UTF-8. Save the file in that encoding.")
    if not line.strip():
        return [line] + [""] * (columns - 1)
    texts = [line] if columns == 1 else line.split("\t")
    if len(texts) != columns:
        raise BadInput(f"{place}: this model reads pairs. Give two texts with one tab between them.")
    return texts


def answered(model: "OnnxModel", rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """Yield a header, and then each row with its answer. If a row lacks a text, its further cells are empty."""
    added = ["prediction", *(f"p_{label}" for label in model.labels)]
    chunk = list(islice(rows, CHUNK))  # so that a bad file prints nothing
    yield [*(f"input_{name}" if name in added else name for name in model.columns), *added]
    while chunk:
        whole = [number for number, row in enumerate(chunk) if all(text.strip() for text in row)]
        columns = [[chunk[number][side] for number in whole] for side in range(len(model.columns))]
        answers = {
            number: [label or "", *(f"{p:.6f}" for p in probabilities.tolist())]
            for number, label, probabilities in zip(whole, *model.predict(*columns), strict=True)
        }
        for number, row in enumerate(chunk):
            yield row + answers.get(number, [""] * len(added))
        chunk = list(islice(rows, CHUNK))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", metavar="FILE", nargs="?", default="-")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="the most cores to use; all by default")
    parser.add_argument(
        "--verbatim", action="store_true", help="put no apostrophe before text that a spreadsheet would run"
    )
    arguments = parser.parse_args()
    if arguments.threads < 0:
        parser.error("--threads cannot be negative")
    os.environ.setdefault("RAYON_NUM_THREADS", str(arguments.threads))  # which the tokenizers obey
    folder = Path(__file__).resolve().parent
    try:
        model = load_model(folder, arguments.threads)
        from compalign_ray.report.escaping import csv_line, spreadsheet_text

        for row in answered(model, read_rows(arguments.file, len(model.columns))):
            sys.stdout.buffer.write(csv_line(row if arguments.verbatim else map(spreadsheet_text, row)).encode())
        sys.stdout.flush()
    except BadInput as error:
        sys.stderr.write(f"Error: {error}\n")
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


if __name__ == "__main__":
    sys.exit(main())
