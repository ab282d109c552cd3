"""Notice that Ray has died. Left to itself, Ray ends the driver some seconds later, without a word."""

from contextlib import suppress

import psutil
import ray

from compalign_ray.errors import CompalignError


class RayHealth:
    """The processes on this machine that a connected driver cannot do without."""

    def __init__(self) -> None:
        node = ray._private.worker.global_worker.node
        signs = {
            "raylet": f"--raylet_socket_name={node.raylet_socket_name}",
            "gcs_server": f"--log_dir={node.get_logs_dir_path()}",
        }
        self.processes: dict[str, psutil.Process] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                name = process.name()
                if name in signs and signs[name] in process.cmdline():
                    self.processes[name] = process

    def check(self) -> None:
        """Raise if one of the processes has ended."""
        for name, process in self.processes.items():
            if not _is_alive(process):
                raise CompalignError(
                    f"Ray's {name} process on this machine has died, which often means that memory or /tmp ran out. "
                    "Free some, or raise `resources.cpu` so that fewer trials run at once, and restart Ray if this "
                    "is a cluster. The same command then resumes; every finished epoch is kept."
                ) from None


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
