import json
import os
import subprocess
import sys

import pytest

POOLS = """
import json, sys
from compalign_ray.cores import limited_cores, usable_cores
if sys.argv[1] == "loaded":
    import numpy, pyarrow
with limited_cores(1):
    import numpy, pyarrow, threadpoolctl
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    print(json.dumps([usable_cores(), pyarrow.cpu_count(), *pools]))
"""


@pytest.mark.parametrize("libraries", ["loaded", "not yet"])
def test_a_limit_bounds_the_pools(libraries):
    environment = os.environ | {"OMP_NUM_THREADS": "4"}
    sizes = json.loads(subprocess.check_output([sys.executable, "-c", POOLS, libraries], env=environment))
    assert len(sizes) > 2 and set(sizes) == {1}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_the_affinity_is_a_limit():
    from compalign_ray.cores import limited_cores, usable_cores

    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(allowed)})
        with limited_cores(8):
            assert (usable_cores(), os.environ["RAYON_NUM_THREADS"]) == (1, "1")
    finally:
        os.sched_setaffinity(0, allowed)
