"""Drive Ray's AWS provider through a cluster's life, leaving out every step that needs SSH.

Usage: python aws_launcher.py CLUSTER_FILE REPORT

It is a process of its own because Ray caches its AWS clients, and reads its switches on import.
REPORT gets the config that the head is sent, and the AWS calls of the laptop and of the head.
"""

import copy
import json
import sys
from pathlib import Path

import yaml
from botocore.handlers import BUILTIN_HANDLERS
from ray.autoscaler._private.commands import _bootstrap_config, _set_up_config_for_head_node
from ray.autoscaler._private.providers import _get_node_provider
from ray.autoscaler.tags import TAG_RAY_NODE_KIND, TAG_RAY_NODE_STATUS, TAG_RAY_USER_NODE_TYPE


def start(provider, config, node_type, kind):
    tags = {TAG_RAY_NODE_KIND: kind, TAG_RAY_USER_NODE_TYPE: node_type}
    (node,) = provider.create_node(config["available_node_types"][node_type]["node_config"], tags, 1)
    return node


def main(cluster_file, report):
    calls = []

    def record(params, model, **_):
        action = f"{model.service_model.service_name}:{model.name}"
        calls.append({"action": action, "params": copy.deepcopy(params)})

    BUILTIN_HANDLERS.append(("provide-client-params", record))

    config = _bootstrap_config(yaml.safe_load(Path(cluster_file).read_text()), no_config_cache=True)
    provider = _get_node_provider(config["provider"], config["cluster_name"])
    start(provider, config, config["head_node_type"], "head")
    _, sent = _set_up_config_for_head_node(config, provider, no_restart=False, map_head_auth_token=False)
    head_config = json.loads(Path(sent.name).read_text())
    on_laptop = len(calls)

    # The head starts two workers and lets one go. It bootstraps again for `ray exec --stop`.
    config = _bootstrap_config(head_config, no_config_cache=True)
    kept, idle = (start(provider, config, "gpu-worker", "worker") for _ in range(2))
    provider.non_terminated_nodes({})
    provider.set_node_tags(kept, {TAG_RAY_NODE_STATUS: "up-to-date"})
    provider.terminate_nodes([idle])

    Path(report).write_text(
        json.dumps({"head_config": head_config, "laptop": calls[:on_laptop], "head": calls[on_laptop:]})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
