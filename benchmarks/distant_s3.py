"""A MinIO of its own on loopback, behind a relay that delays each request."""

import asyncio
import multiprocessing
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from compalign_ray.cores import environment

METHODS = (b"GET /", b"PUT /", b"POST /", b"HEAD /", b"DELETE /")


def _relay(listener: socket.socket, port: int, delay: float) -> None:
    async def pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                if data.startswith(METHODS):
                    await asyncio.sleep(delay)
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(client_reader: asyncio.StreamReader, client_writer: asyncio.StreamWriter) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(client_reader, writer), pipe(reader, client_writer))

    async def serve() -> None:
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(serve())


@contextmanager
def distant_s3(delay: float) -> Iterator[str]:
    """Yield the address of an empty bucket. Inside the block, boto3 finds the server through the environment."""
    import boto3

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    key = secrets.token_hex(16)
    server_settings = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    server_settings |= {"MINIO_ROOT_USER": "benchmark", "MINIO_ROOT_PASSWORD": key}
    client_settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.getsockname()[1]}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{listener.getsockname()[1]}",
        "AWS_ACCESS_KEY_ID": "benchmark",
        "AWS_SECRET_ACCESS_KEY": key,
        "AWS_SESSION_TOKEN": "",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    relay = multiprocessing.get_context("spawn").Process(target=_relay, args=(listener, port, delay), daemon=True)
    with tempfile.TemporaryDirectory() as folder, listener, environment(**client_settings):
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", f"{folder}/data"]
        server = subprocess.Popen(command, env=os.environ | server_settings | {"HOME": folder})
        relay.start()
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            boto3.session.Session().client("s3").create_bucket(Bucket="benchmark")
            yield "s3://benchmark"
        finally:
            relay.kill()
            server.kill()
            server.wait()


def _answers(port: int) -> bool:
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/minio/health/cluster"):
        return True
    return False
