"""Open the port, and run the application on uvicorn until a signal ends it."""

import errno
import ipaddress
import os
import socket

import uvicorn
from fastapi import FastAPI

from compalign_ray.errors import InputError

STOP_SECONDS = 25
"""After Ctrl-C or SIGTERM, open requests get this long. Kubernetes kills a pod after 30 seconds."""


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket, on which clients wait until the server runs. Port 0 takes any that is free."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (socket.gaierror, UnicodeError):
        raise InputError(f"--host: {host!r} is not a known name. Give an address such as 127.0.0.1.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} of {host} is in use. Stop what uses it, or give another --port.") from None
        fix = "a --port from 1024" if error.errno == errno.EACCES else "an address of this machine as --host"
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"Cannot listen on port {port} of {host}: {cause}. Give {fix}.") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms for the client to acknowledge its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def server_of(app: FastAPI) -> uvicorn.Server:
    """Return a server that logs only faults. A log of requests would hold any text that a client put in its URL."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=STOP_SECONDS
    )
    return uvicorn.Server(config)
