import runpy
import sys
import types

import pytest
from numba import config

SOURCE = """
from compalign_ray.models.kernels.compiling import compiled

@compiled()
def double(x):
    return 2 * x
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """A function that loads one small kernel from `tmp_path`, as a new process would."""
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "small_kernel", types.ModuleType("small_kernel"))
    (tmp_path / "kernel.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "kernel.py"), run_name="small_kernel")["double"]


def test_a_kernel_runs_where_neither_the_install_nor_the_home_can_be_written(fresh_kernel, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert fresh_kernel()(21) == 42


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_compiled_kernel_is_compiled_and_cached_again(suffix, fresh_kernel, tmp_path):
    fresh_kernel()(1)
    (entry,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    entry.write_bytes(entry.read_bytes()[:40])
    assert fresh_kernel()(21) == 42
    kernel = fresh_kernel()
    assert kernel(21) == 42
    assert kernel.stats.cache_hits
