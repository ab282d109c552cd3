import pytest

from tests.support import numbers, run_here, tiny_space


@pytest.fixture(scope="session")
def unbroken_numbers(tmp_path_factory):
    """The numbers of a run that nothing disturbed, for the tiny space with some changes."""
    return lambda *changes: numbers(run_here(tiny_space(*changes), tmp_path_factory.mktemp("unbroken")))
