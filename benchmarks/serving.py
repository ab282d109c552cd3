"""Requests a second and latency of `serve`, against the same server without batching and against `predict`.

`python -m benchmarks.serving MODEL_DIR…` measures exports of your own that read Banking77's texts.
"""

import asyncio
import csv
import json
import multiprocessing
import socket
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.data import DATA
from benchmarks.measuring import cpu_seconds, show
from compalign_ray import api
from compalign_ray.serving.app import create_app
from compalign_ray.serving.batching import BATCH_ROWS
from compalign_ray.serving.server import listen, server_of

REQUESTS = 640
WARM_UP = 64
SETTINGS = [(1, BATCH_ROWS), (64, 1), (64, BATCH_ROWS)]
"""How many clients there are, and the most rows in a batch."""
MODELS = {
    "ngram-linear": {},
    "linear-probe": {"embeddings": {"P": {"encoder": "sentence-transformers/all-MiniLM-L6-v2"}}},
}


def serve(model: api.TextClassifier, batch_rows: int, listener: socket.socket) -> None:
    server_of(create_app(model, batch_rows)).run([listener])


async def ask(address: tuple[str, int], texts: list[str], clients: int) -> tuple[list[float], list[str | None]]:
    """Send each text as a request of its own, over `clients` connections. Return the latencies and the labels."""
    waiting = iter(enumerate(texts))
    latencies, labels = [], [None] * len(texts)

    async def client() -> None:
        reader, writer = await asyncio.open_connection(*address)
        for number, text in waiting:
            body = json.dumps({"texts": [text]}).encode()
            start = time.perf_counter()
            writer.write(
                b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            latencies.append(time.perf_counter() - start)
            labels[number] = json.loads(answer)["predictions"][0]["prediction"]
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return latencies, labels


def measure(name: str, model: api.TextClassifier, texts: list[str]) -> list[list[str]]:
    warm_up, texts = texts[:WARM_UP], texts[WARM_UP:]
    expected = model.predict(texts).labels
    in_bulk = cpu_seconds(lambda: model.predict(texts)) / len(texts)
    rows = []
    for clients, batch_rows in SETTINGS:
        with listen("127.0.0.1", 0) as listener:
            server = multiprocessing.get_context("spawn").Process(target=serve, args=(model, batch_rows, listener))
            server.start()
            try:
                asyncio.run(ask(listener.getsockname(), warm_up, clients))
                cpu_before, start = sum(psutil.Process(server.pid).cpu_times()[:2]), time.perf_counter()
                latencies, labels = asyncio.run(ask(listener.getsockname(), texts, clients))
                rate = len(texts) / (time.perf_counter() - start)
                cpu = (sum(psutil.Process(server.pid).cpu_times()[:2]) - cpu_before) / len(texts)
            finally:
                server.terminate()
                server.join()
        assert labels == expected, "The server's labels differ from those of `predict`."
        times = [f"{1000 * value:,.1f} ms" for value in (*np.quantile(latencies, [0.5, 0.99]), cpu)]
        rows.append(
            [name, str(clients), "on" if batch_rows > 1 else "off", f"{rate:,.0f}", *times, f"{cpu / in_bulk:.1f}×"]
        )
    return rows


def exported(name: str, scratch: Path) -> Path:
    """Train a model on ten examples an intent."""
    task = {"format": "table", "train": str(DATA / "banking77/train-10.csv"), "label": "category"}
    space = {"task": task, "grid": {"model": [name]}, "samples": 1, "confirm": {"seeds": 1}, **MODELS[name]}
    api.run(space, scratch / f"{name}-study", in_process=True)
    api.export(scratch / f"{name}-study", scratch / name, refit=False)
    return scratch / name


def main(*given: str) -> None:
    with open(DATA / "banking77/test.csv", newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    texts = [texts[number] for number in np.random.default_rng(0).permutation(len(texts))[: WARM_UP + REQUESTS]]
    with tempfile.TemporaryDirectory() as scratch:
        folders = list(map(Path, given)) or [exported(name, Path(scratch)) for name in MODELS]
        rows = [row for folder in folders for row in measure(folder.name, api.load_model(folder), texts)]
    header = ["Model", "Clients", "Batching", "Requests a second", "Median", "99th percentile", "CPU a request"]
    show(f"{REQUESTS} requests of one text", [*header, "Over `predict`"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
