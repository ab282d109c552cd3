"""Start a private, local Ray or join a cluster, and leave nothing behind."""

import logging
import secrets
import signal
import site
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from compalign_ray.cores import environment, usable_cores
from compalign_ray.errors import CompalignError, InputError
from compalign_ray.search.on_ray.janitor import clearing_up
from compalign_ray.search.on_ray.local_node import patient_start

REAL_HOME = "COMPALIGN_REAL_HOME"
_TOKEN = secrets.token_hex(32)
"""Keeps other users of this machine off the local Ray. Ray reads its token once in a process."""
_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # Tune's own state is never read again
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # no route look-up towards a public host; listen on loopback
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
_ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "MKL", "OPENBLAS", "RAYON")}
"""Workers share the cores. One that is given several widens torch's pool itself."""
_NOT_UTF8 = (
    "Ray cannot start, since the command line or the current folder has a name that is not UTF-8. Work from another "
    "folder and name this one through a symbolic link, or pass --in-process."
)


@contextmanager
def ray_session(address: str | None, shared_bytes: int) -> Iterator[Path]:
    """Connect to Ray, and yield a scratch folder. A connection that the process has already is used and left open.

    Call this before anything imports Ray, which reads its switches then.
    """
    with warnings.catch_warnings(action="ignore"), ray_connection(address, shared_bytes) as scratch:
        yield scratch


@contextmanager
def ray_connection(address: str | None, shared_bytes: int) -> Iterator[Path]:
    """Act as `ray_session`, but let warnings through, which may be the program's own notes."""
    # Ray's socket paths are limited to about 100 bytes, which a long TMPDIR would use up.
    parent = "/tmp" if len(tempfile.gettempdir()) > 20 else None
    scratch = Path(tempfile.mkdtemp(prefix="compalign-", dir=parent))
    with (
        clearing_up(scratch) as hand_over,
        environment(**_TUNE, **({} if address or is_connected() else _LOCAL)),
    ):
        import ray

        if is_connected():
            yield scratch
            return
        try:
            if address:
                _join(address)
            else:
                _start(scratch, shared_bytes)
            hand_over()
            yield scratch
        finally:
            hand_over()
            ray.shutdown()


def _init(**options: Any) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray replaces it


def _start(scratch: Path, shared_bytes: int) -> None:
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case the caller imported Ray first
    # Ray asks the cloud metadata addresses where it is unless this file is in HOME, and keeps its token there.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    (scratch / ".ray").mkdir(0o700)
    token = scratch / ".ray" / "auth_token"
    token.touch(0o600)
    token.write_text(_TOKEN)
    homes = {"HOME": str(scratch), REAL_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
    try:
        with environment(**homes, **_ONE_THREAD), patient_start():
            _init(
                address="local",
                include_dashboard=False,
                num_cpus=usable_cores(),
                object_store_memory=int(1.1 * shared_bytes) + 2**28,
                _node_ip_address="127.0.0.1",
                _temp_dir=str(scratch),
            )
    except UnicodeEncodeError:
        raise InputError(_NOT_UTF8) from None
    except Exception as error:  # Ray raises a bare Exception when a node times out
        raise CompalignError(
            f"Ray did not start: {_first_sentence(error)}. This machine may be too busy, or short of memory or of "
            f"room in {scratch.parent} or /dev/shm. Free some, and run the same command again."
        ) from None


def _join(address: str) -> None:
    try:
        _init(address=address)
    except UnicodeEncodeError:
        raise InputError(_NOT_UTF8) from None
    except Exception as error:  # Ray has its own class for a refused token, and for little else
        raise CompalignError(
            f"Cannot join Ray at {address!r}: {_first_sentence(error)}. Run this on the head node with "
            "--address auto, or leave --address out to use this machine alone."
        ) from None


def _first_sentence(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0]
    return line.partition(". ")[0].rstrip(".") or type(error).__name__


def is_connected() -> bool:
    """Say whether this process has a connection to Ray of its own."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def check_address(address: str | None) -> None:
    if (address or "").startswith(("ray://", "http://", "https://")) or _is_client():
        raise InputError(
            "The search has to run on a node of the cluster, since it shares the embeddings from there, so it cannot "
            "use Ray Client or a dashboard's address. Send it as a job:\n  ray job submit --address "
            "http://HEAD:8265 --working-dir . -- compalign-search run SPACE --address auto --out s3://…"
        )
    if address and ("://" in address or address == "local"):
        raise InputError("--address takes `auto` or HOST:PORT, on a node of the cluster. Leave it out to run locally.")
    if address not in (None, "", "auto") and is_connected():
        current = sys.modules["ray"].get_runtime_context().gcs_address
        if address != current:
            raise InputError(
                f"This process is connected to Ray at {current}, not {address}. Leave the address out to use that "
                "cluster, or call ray.shutdown() first."
            )


def _is_client() -> bool:
    return is_connected() and sys.modules["ray"].util.client.ray.is_connected()
