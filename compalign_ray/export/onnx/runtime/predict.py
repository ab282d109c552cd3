"""Print each row of FILE, or of stdin, as CSV with its prediction and probabilities.

FILE is a table with the model's columns, or has a text on each line. A pair on one line has a tab between its texts.
"""

import argparse
import hashlib
import importlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class BadInput(Exception):
    """Something that the user supplied is wrong. The message names the place and the fix."""

    exit_code = 2


def load_model(folder: Path, threads: int) -> Any:
    """Load the model that `model.json` describes, with the runtime that was exported with it.

    An export puts this script in place ahead of its other files, so it must also run the model that was there before.
    """
    description = _read_description(folder)
    try:
        content = folder / description.get("staged_in", "")
        files = description.get("files", {})
        _check_graphs(content, files)
        sys.path.insert(0, str(content))
        sys.dont_write_bytecode = True  # the folder holds only what was exported
        for name in files:
            if name.startswith("runtime/") and not name.endswith("__init__.py"):
                try:  # now, since the file may be moved later
                    importlib.import_module(name.removesuffix(".py").replace("/", "."))
                except ModuleNotFoundError as error:
                    raise _damaged(content / "runtime") if str(error.name).startswith("runtime") else error from None
        return importlib.import_module("runtime.model").OnnxModel(folder, threads)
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


def printed_rows(model: Any, given: argparse.Namespace) -> Iterator[list[str]]:
    """Yield a header, and then each row with its answer, as `compalign-search predict` does."""
    if (given.text or given.explain) and "runtime.inference.explaining" not in sys.modules:
        raise BadInput(
            "This folder's model is older than this script, and has no --text or --explain. Export it again."
        )
    if not hasattr(model, "answer"):  # an export that would have replaced this model stopped after the script
        if given.top or given.abstain or given.file.lower().endswith((".csv", ".json", ".jsonl", ".parquet", ".xlsx")):
            raise BadInput("This folder's model reads only plain lines, and takes no options. Export it again.")
        yield [*model.columns, "prediction", *(f"p_{label}" for label in model.labels)]
        for line in open(0 if given.file == "-" else given.file, encoding="utf-8-sig"):  # noqa: SIM115
            row = line.rstrip("\n").split("\t", len(model.columns) - 1)
            if len(row) < len(model.columns) or not all(map(str.strip, row)):
                yield row
                continue
            (label,), (probabilities,) = model.predict(*([text] for text in row))
            yield [*row, label or "", *(f"{p:.6f}" for p in probabilities)]
        return
    from compalign_ray.export.onnx.runtime.options import TableOptions
    from compalign_ray.inference.streaming import open_by_content, open_given, open_texts, predict_rows
    from compalign_ray.progress import Reporter

    reporter: Any = Reporter()
    reporter.note = lambda message: sys.stderr.write(f"{message}\n")
    options: Any = TableOptions(
        given.encoding, given.header_row or 1, bool(given.header_row), given.sheet, given.quotes
    )
    opener = open_by_content if given.file.lower().endswith(".tsv") else open_texts  # which may be lines of pairs
    opening = opener(model, None if given.file == "-" else Path(given.file), options, given.lines)
    if given.text:
        opening = open_given(model, given.text)
    yield from predict_rows(
        model, opening, top=given.top, abstain=given.abstain, explain=given.explain, reporter=reporter
    )


def count(value: str) -> int:
    if not value.isdecimal():
        raise ValueError(value)
    return int(value)


def line_or_none(value: str) -> int | str:
    return "none" if value.lower() == "none" else count(value)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", default="-")
    add("--text", action="append", help="a text to read in place of FILE; may be given more than once")
    add("--threads", type=count, default=0, metavar="N", help="the most cores to use; all by default")
    add("--top", type=int, metavar="K", help="print the K likeliest labels, not every probability")
    add("--abstain", type=float, metavar="P", help="leave the prediction empty where the best probability is under P")
    add("--explain", action="store_true", help="add the words that weighed most for each prediction")
    add("--verbatim", action="store_true", help="put no apostrophe before text that a spreadsheet would run")
    add("--lines", action="store_const", const=True, help="read a text from each line")
    add("--table", action="store_const", const=False, dest="lines", help="read a table")
    add("--encoding", default="utf-8", help="the file's encoding, if it is not UTF-8")
    add("--header-row", type=line_or_none, metavar="LINE", help="the header's line, below any title, or none")
    add("--sheet", help="the sheet of an xlsx workbook")
    add("--quotes", action=argparse.BooleanOptionalAction, help='whether " encloses cells, or is plain text')
    given = parser.parse_args()
    if given.text and given.file != "-":
        parser.error("--text takes the place of FILE. Give one of them, and put quotes around a text.")
    try:
        b"a".decode(given.encoding, "ignore")
    except LookupError:
        parser.error(f"--encoding: there is no {given.encoding!r}. Try utf-8, cp1252 or utf-16.")
    os.environ.setdefault("RAYON_NUM_THREADS", str(given.threads))  # which the tokenizers obey
    try:
        model = load_model(Path(__file__).resolve().parent, given.threads)
        escaping = sys.modules.get("runtime.report.escaping") or sys.modules["runtime.escaping"]
        for row in printed_rows(model, given):
            cells = row if given.verbatim else map(escaping.spreadsheet_text, row)
            sys.stdout.buffer.write(escaping.csv_line(cells).encode())
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ModuleNotFoundError as error:  # Parquet needs pyarrow, and xlsx needs openpyxl
        sys.stderr.write(f"Error: this needs the package {error.name}. Install it with pip.\n")
        return 2
    except Exception as error:
        if not hasattr(error, "exit_code"):  # which marks the errors that are raised on purpose
            raise
        sys.stderr.write(f"Error: {error}\n")
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main())
