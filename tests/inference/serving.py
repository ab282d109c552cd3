"""A real server on loopback, in a thread of the test's process."""

import threading
from contextlib import contextmanager

import requests

from compalign_ray.serving.app import create_app
from compalign_ray.serving.server import listen, server_of, url_of


def client():
    session = requests.Session()
    session.trust_env = False  # no proxy
    return session


def post(url, status=200, **options):
    with client() as session:
        response = session.post(f"{url}/predict", **options)
    assert response.status_code == status, response.text
    return response.json()["predictions" if status == 200 else "error"]


@contextmanager
def served(model):
    """Yield the server's address."""
    server = server_of(create_app(model))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join()
