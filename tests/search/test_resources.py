import pytest

from compalign_ray.errors import InputError
from compalign_ray.search.resources import NodeKind, Request, resolve, startable_nodes
from compalign_ray.space.schema import Resources

HEAD = [NodeKind(2, 0, 1)]
BOOTSTRAP = """
max_workers: 3
head_node_type: head
available_node_types:
  head: {resources: {CPU: 2}, max_workers: 0}
  gpu: {resources: {CPU: 4, GPU: 1}, max_workers: 8}
"""


def test_auto_takes_a_gpu_that_the_autoscaler_can_start(tmp_path):
    assert resolve(Resources(), HEAD, startable_nodes(tmp_path / "absent.yaml")) == Request(1, 0, 2)
    (tmp_path / "bootstrap.yaml").write_text(BOOTSTRAP)
    startable = startable_nodes(tmp_path / "bootstrap.yaml")
    assert resolve(Resources(), HEAD, startable) == Request(1, 1, 3)
    assert resolve(Resources(gpu=0.25), HEAD, startable) == Request(1, 0.25, 12)


@pytest.mark.parametrize("wanted", [Resources(cpu=3), Resources(gpu=1)])
def test_a_request_that_no_node_can_meet_is_refused(wanted):
    with pytest.raises(InputError, match=r"no node can give.*2 CPUs with 0 GPUs"):
        resolve(wanted, HEAD, [])
