"""Print each line of FILE, or of stdin, as CSV with its prediction and probabilities.

Each line is one text, in UTF-8. For a model of pairs it is two texts with a tab between them.
"""

import argparse
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from compalign_ray.errors import InputError
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.export.onnx.runtime.sessions import GRAPHS
from compalign_ray.report.escaping import csv_line, spreadsheet_text

CHUNK = 2048
_TABLES = (".csv", ".json", ".jsonl", ".parquet", ".xlsx")


def check_files(folder: Path) -> None:
    """Refuse a folder whose graphs are not those that were exported."""
    name = "model.json"
    try:
        for name, checksum in json.loads((folder / "model.json").read_bytes())["files"].items():
            if name.startswith(f"{GRAPHS}/"):
                with (folder / name).open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() != checksum:
                        raise ValueError(name)
    except (OSError, ValueError, KeyError):
        raise InputError(f"{folder / name} is missing or damaged. Export or copy the model again.") from None


def read_rows(file: str, columns: int) -> Iterator[list[str]]:
    """Yield the text, or the pair, on each line."""
    place = "stdin" if file == "-" else file
    if file.lower().endswith(_TABLES):
        raise InputError(f"{file} is named like a table. Give a .txt file with a text on each line.")
    try:
        with open(0 if file == "-" else file, encoding="utf-8-sig", errors="surrogateescape") as lines:
            for number, line in enumerate(lines, start=1):
                yield _row(line.removesuffix("\n"), columns, f"{place}, line {number}")
    except OSError as error:
        raise InputError(f"Cannot read {place}: {error.strerror}. Give a file with a text on each line.") from None


def _row(line: str, columns: int, place: str) -> list[str]:
    if "\0" in line or line.encode(errors="ignore").decode() != line:
        raise InputError(f"{place} is not text in UTF-8. Save the file in that encoding.")
    if not line.strip():
        return [line] + [""] * (columns - 1)
    texts = [line] if columns == 1 else line.split("\t")
    if len(texts) != columns:
        raise InputError(f"{place}: this model reads pairs. Give two texts with one tab between them.")
    return texts


def answered(model: OnnxModel, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """Yield a header, and then each row with its answer. If a row lacks a text, its further cells are empty."""
    added = ["prediction", *(f"p_{label}" for label in model.labels)]
    chunk = list(islice(rows, CHUNK))  # so that a bad file prints nothing
    yield [*(f"input_{name}" if name in added else name for name in model.columns), *added]
    while chunk:
        whole = [number for number, row in enumerate(chunk) if all(text.strip() for text in row)]
        columns = [[chunk[number][side] for number in whole] for side in range(len(model.columns))]
        answers = {
            number: [label, *(f"{p:.6f}" for p in probabilities.tolist())]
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
        check_files(folder)
        model = OnnxModel(folder, arguments.threads)
        for row in answered(model, read_rows(arguments.file, len(model.columns))):
            sys.stdout.buffer.write(csv_line(row if arguments.verbatim else map(spreadsheet_text, row)).encode())
        sys.stdout.flush()
    except InputError as error:
        sys.stderr.write(f"Error: {error}\n")
        return error.exit_code
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


if __name__ == "__main__":
    sys.exit(main())
