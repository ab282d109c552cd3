import pytest
import yaml

from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.search.on_ray import resources
from compalign_ray.search.on_ray.resources import NodeKind, Request, request_for, resolve, startable_nodes
from compalign_ray.space.schema import Resources

HEAD = [NodeKind(2, 0, 1)]
BOOTSTRAP = """
max_workers: 3
head_node_type: head
available_node_types:
  head: {resources: {CPU: 2}, max_workers: 0}
  gpu: {resources: {CPU: 4, GPU: 1}, max_workers: 8}
"""


def test_auto_takes_a_gpu_that_the_autoscaler_can_start():
    assert resolve(Resources(), HEAD, startable_nodes({})) == Request(1, 0, 2)
    startable = startable_nodes(yaml.safe_load(BOOTSTRAP))
    assert resolve(Resources(), HEAD, startable) == Request(1, 1, 3)
    assert resolve(Resources(gpu=0.25), HEAD, startable) == Request(1, 0.25, 12)


def test_a_labs_listed_workers_are_waited_for(monkeypatch):
    config, whole = {"provider": {"worker_ips": ["192.0.2.11"]}}, [*HEAD, NodeKind(8, 2, 1)]
    monkeypatch.setattr(resources, "live_nodes", iter([HEAD, whole, whole]).__next__)
    assert request_for(Resources(), config, SILENT) == Request(1, 1, 2)
    with pytest.raises(InputError, match="no node can give"):
        request_for(Resources(cpu=9), config, SILENT)


@pytest.mark.parametrize("wanted", [Resources(cpu=3), Resources(gpu=1)])
def test_a_request_that_no_node_can_meet_is_refused(wanted):
    with pytest.raises(InputError, match=r"no node can give.*2 CPUs with 0 GPUs"):
        resolve(wanted, HEAD, [])
