"""What workers ask for. No Ray is started."""

import pytest
import yaml

from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.search.on_ray import nodes
from compalign_ray.search.on_ray.nodes import NodeKind, card_problems, startable_nodes, wait_for_nodes
from compalign_ray.search.on_ray.resources import Placement, ResourceRequest
from compalign_ray.space.schema import Resources
from compalign_ray.training.cards import Card

GB = 10**9
HEAD = NodeKind(2, 0, id="head", host="head")
CARD = NodeKind(4, 1, id="card", host="card")
OLD = NodeKind(4, 1, id="old", host="old")
BOOTSTRAP = """
max_workers: 3
head_node_type: head
available_node_types:
  head: {resources: {CPU: 2}, max_workers: 0}
  gpu: {resources: {CPU: 4, GPU: 1}, max_workers: 8}
"""


def placed(live, startable=(), cards=None, any_network=True, **wanted):
    return Placement(Resources(**wanted), live, list(startable), cards or {}, any_network=any_network)


def test_a_worker_for_networks_takes_a_whole_card():
    placement = placed([HEAD, CARD], cards={"card": Card(24 * GB)})
    assert placement.request(for_cards=True) == placement.encoding() == ResourceRequest(1, 1)
    assert placement.places(placement.encoding()) == 1


def test_a_worker_for_baselines_takes_no_card_and_keeps_off_their_nodes_while_it_can():
    request = placed([HEAD, CARD]).request(for_cards=False)
    assert (request.gpu, request.selector) == (0, {"ray.io/node-id": "in(head)"})
    assert placed([NodeKind(0, 0, id="head"), CARD]).request(for_cards=False) == ResourceRequest(1, 0)
    assert placed([HEAD, CARD], any_network=False).request(for_cards=False) == ResourceRequest(1, 0)


@pytest.mark.parametrize("gpu", [0, 0.2, 1])
def test_a_number_is_what_every_worker_gets(gpu):
    placement = placed([HEAD, OLD], cards={"old": Card(problem="it is old")}, cpu=2, gpu=gpu)
    assert placement.request(for_cards=True) == placement.request(for_cards=False) == ResourceRequest(2, gpu)


def test_a_gpu_that_torch_cannot_use_is_not_asked_for():
    cards = {"old": Card(problem="this build of torch has no CUDA")}
    alone = placed([OLD], cards=cards)
    assert alone.places(alone.request(for_cards=True)) == 4
    assert placed([OLD, CARD], cards=cards).request(for_cards=True).selector == {"ray.io/node-id": "!in(old)"}
    assert card_problems([HEAD, OLD], cards) == ["Ray counts a GPU on old, but this build of torch has no CUDA."]


def test_auto_takes_a_gpu_that_the_autoscaler_can_start():
    placement = placed([HEAD], startable_nodes(yaml.safe_load(BOOTSTRAP)))
    request = placement.request(for_cards=True)
    assert (request.gpu, placement.places(request), placement.live_places(request)) == (1, 3, 0)


def test_groups_that_an_autoscaler_reported_to_ray_count_without_a_launchers_file(monkeypatch, tmp_path):
    from ray._private.state import state
    from ray.core.generated.autoscaler_pb2 import ClusterConfig

    groups = [{"name": "gpu", "resources": {"CPU": 4, "GPU": 1}, "max_count": 5}, {"name": "off", "max_count": 0}]
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(state, "get_cluster_config", lambda: ClusterConfig(node_group_configs=groups))
    assert startable_nodes(nodes.autoscaler_config()) == [NodeKind(4, 1, 5)]


@pytest.mark.parametrize("config", [{"provider": {"worker_ips": ["192.0.2.11"]}}, {}])
def test_listed_workers_are_waited_for_and_so_is_any_beside_a_head_without_cpus(monkeypatch, config):
    head = NodeKind(0, 0)
    monkeypatch.setattr(nodes, "live_nodes", iter([[head], [head, CARD]]).__next__)
    assert wait_for_nodes(config, SILENT) == ([head, CARD], [])


@pytest.mark.parametrize("wanted", [{"cpu": 3}, {"gpu": 1}])
def test_a_request_that_no_node_can_meet_is_refused(wanted):
    with pytest.raises(InputError, match=r"no node can give.*2 CPUs with 0 GPUs"):
        placed([HEAD], **wanted)
