from functools import cache

import pytest

from compalign_ray import api
from tests.releases.pinned import FIXTURES, unpacked


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The folder of release 0.2.0's project, which has `models/FAMILY` for every kind of model and task."""
    with unpacked(FIXTURES / "v2", tmp_path_factory.mktemp("released")) as folder:
        pass
    return folder


@pytest.fixture(scope="session")
def load(released):
    """A function that gives a family's model, which it loads once."""
    return cache(lambda family: api.load_model(released / "models" / family))
