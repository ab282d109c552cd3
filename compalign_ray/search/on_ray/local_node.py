"""Make a local Ray start on a busy machine, where its own time limits would end it."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from compalign_ray.cores import environment

PATIENCE_SECONDS = 300
_LIMITS = {
    "RAY_gcs_server_port_wait_time_s": PATIENCE_SECONDS,
    "RAY_raylet_start_wait_time_s": PATIENCE_SECONDS,
    "RAY_worker_register_timeout_seconds": PATIENCE_SECONDS,
    "RAY_agent_register_timeout_ms": 1000 * PATIENCE_SECONDS,
    "RAY_health_check_timeout_ms": 1000 * PATIENCE_SECONDS,  # `RayHealth` notices a process that has really died
    "RAY_worker_niceness": 0,  # by default, workers give way to every other program
}
_UNUSED_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")


@contextmanager
def patient_start() -> Iterator[None]:
    """Change how `ray.init` starts a node inside the block. A limit that the user has set stays as it is.

    The raylet dies if an agent takes 15 seconds to name the ports that it chose, and no switch changes that. So they
    are all named beforehand. The autoscaler and the dashboard's server, which nothing here calls, are not started.
    """
    from ray._private import node, parameter
    from ray._raylet import persist_port  # type: ignore[attr-defined]

    limits = {name: os.environ.get(name, str(value)) for name, value in _LIMITS.items()}
    with socket.create_server(("127.0.0.1", 0)) as free:
        chosen = {"runtime_env_agent_port": free.getsockname()[1], "no_monitor": True}
    plain = parameter.RayParams

    def mark_ports_unused(head: node.Node, **_: object) -> None:
        for name in _UNUSED_PORTS:
            persist_port(head.get_session_dir_path(), head.node_id, name, -1)

    with (
        environment(**limits),
        patch.object(parameter, "RayParams", lambda **given: plain(**given | chosen)),
        patch.object(node.Node, "start_api_server", mark_ports_unused),
    ):
        yield
