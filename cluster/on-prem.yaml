# A cluster of your own machines, reached over SSH. docs/cluster.md says what they need.
# From the root of the checkout:
#
#     ray up cluster/on-prem.yaml

# ---- Values to change --------------------------------------------------------------------------
# Put your value in place of each example and delete the tag before it. While a tag is left, Ray
# cannot load this file: it shows the line and starts nothing.
provider:
  type: local
  head_ip: !CHANGE_ME 192.0.2.10
  worker_ips: !CHANGE_ME [192.0.2.11, 192.0.2.12]
auth:
  ssh_user: !CHANGE_ME alice
  # Ray copies this key to the head, which logs in to the workers with it. Make one for the purpose.
  ssh_private_key: !CHANGE_ME ~/.ssh/compalign
# ------------------------------------------------------------------------------------------------

cluster_name: compalign
auth_mode: token

# Every node installs this checkout. The parts are named because Ray hashes all that is mounted,
# excluded or not, and the root holds virtual environments and results.
file_mounts:
  ~/compalign-ray/node: cluster/node
  ~/compalign-ray/source/compalign_ray: compalign_ray
  ~/compalign-ray/source/constraints.txt: constraints.txt
  ~/compalign-ray/source/pyproject.toml: pyproject.toml
  ~/compalign-ray/source/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - bash ~/compalign-ray/node/install.sh
  - bash ~/compalign-ray/node/add-to-shell.sh

# Each node takes the address that SSH reached it on. With several interfaces Ray may choose
# another, which the autoscaler would not recognise.
head_start_ray_commands:
  - ray stop
  # The head's list of running workers outlives `ray down`.
  - rm -f /tmp/ray/cluster-compalign.state
  # With version 2 of the autoscaler, `ray up` succeeds and no worker ever starts.
  # Remove --num-gpus=0 to train on the head's cards too, at the risk of crowding the driver.
  - >-
    ulimit -n hard;
    RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --node-ip-address="$(echo "$SSH_CONNECTION" | cut -d' ' -f3)"
    --num-gpus=0 --include-dashboard=false --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  # `ray down` stops only the head. A worker exits a minute later, but its log monitor never would.
  - >-
    ulimit -n hard;
    ray start --address="$RAY_HEAD_IP:6379"
    --node-ip-address="$(echo "$SSH_CONNECTION" | cut -d' ' -f3)"
    --include-log-monitor=false --disable-usage-stats
