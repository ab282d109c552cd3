"""Private memory of real runs: trials on a 500 MB matrix, workers on all of IMDB, and a corpus of SNLI's size."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import local_files
from benchmarks.measuring import cli, megabytes, show, watch

WIDTH = 4096


def shared_matrix(folder: Path) -> list[list[str]]:
    """Two trials at once, which read every row of a matrix of 4 MB and then of one of 500 MB."""
    rows, rng = [], np.random.default_rng(0)
    for words in (256, 30_720):
        with (folder / "v.bin").open("wb") as file:
            file.write(f"{words} {WIDTH}\n".encode())
            file.writelines(b"w%d %b" % (n, rng.random(WIDTH, np.float32).tobytes()) for n in range(words))
        lines = (f"{' '.join(f'w{(8 * n + i) % words}' for i in range(8))} {n},{n % 2}\n" for n in range(3840))
        (folder / "train.csv").write_text("text,label\n" + "".join(lines))
        changes = [
            f"task={{format: table, train: {folder}/train.csv, limit: {{dev: 16}}}}",
            f"embeddings={{V: {{path: {folder}/v.bin}}}}",
            "grid={model: [lstm-classify]}",
            "fixed={hidden: 16, batch_size: 16}",
            "samples=2",
            "confirm.seeds=0",
            "asha={max_epochs: 5, grace_epochs: 5}",
        ]
        run = watch(cli("run", "demo", "--out", folder / str(words), changes=changes), COMPALIGN_CACHE=str(folder))
        rows.append(
            [f"Each worker on a matrix of {megabytes(4 * words * WIDTH)}", ", ".join(map(megabytes, run.workers))]
        )
    return rows


def full_imdb(folder: Path) -> list[list[str]]:
    """The lightest and the heaviest model side by side, until the first has trained and scored an epoch."""
    models = "grid.model=[align-embed-separate, align-attention-separate]"
    command = cli("run", "imdb-quick", "--out", folder / "imdb", changes=[*local_files(), "task.limit=null", models])
    run = watch(command, until=lambda: any(folder.glob("imdb/trials/*/epoch-1.json")))
    return [["Workers on all of IMDB, F+G+W: AlignEmbed, AlignAttention", ", ".join(map(megabytes, run.workers))]]


def large_corpus(folder: Path) -> list[list[str]]:
    rng = np.random.default_rng(0)
    for split, pairs in (("train", 550_000), ("dev", 10_000), ("test", 10_000)):
        words = rng.zipf(1.3, (pairs, 22)) % 40_000
        with (folder / f"snli_1.0_{split}.jsonl").open("w") as file:
            for number, row in enumerate(words.tolist()):
                first, second = (" ".join(f"w{word}" for word in part) + "." for part in (row[:14], row[14:]))
                print(json.dumps({"gold_label": "abc"[number % 3], "sentence1": first, "sentence2": second}), file=file)
    code = (
        "import sys; from compalign_ray.progress import SILENT; from compalign_ray.space.loading import load_space;"
        "from compalign_ray.preparation.prepare import prepare; prepare(load_space('snli-quick', sys.argv[1:]), SILENT)"
    )
    command = [
        sys.executable,
        "-c",
        code,
        f"task={{format: snli, path: {folder}}}",
        "embeddings={L: {learn: 50}}",
        "grid.views=[L]",
    ]
    with tempfile.TemporaryDirectory() as cache:
        first, second = (watch(command, COMPALIGN_CACHE=cache) for _ in range(2))
    return [
        [
            f"Preparing 550,000 generated pairs ({first.seconds:.0f} s; again, {second.seconds:.0f} s)",
            megabytes(first.peak),
        ]
    ]


def main() -> None:
    rows = []
    for measure in (shared_matrix, large_corpus, full_imdb):
        with tempfile.TemporaryDirectory() as folder:
            rows += measure(Path(folder))
    show("Peak private memory", ["", "Resident, less shared"], rows)
