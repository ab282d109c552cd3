import pytest

from .hosts import why_unavailable
from .lab import build


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if reason := why_unavailable():
        pytest.skip(reason)
    with build(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
