# An on-demand CPU head and spot GPU workers on AWS. docs/cluster.md goes through it step by step.
# Create the stack in aws-account.yaml first. Then, from the root of the checkout:
#
#     ray up cluster/cluster.yaml

# ---- Values to change --------------------------------------------------------------------------
# Put your value in place of each example and delete the tag before it. While a tag is left, Ray
# cannot load this file: it shows the line and starts nothing.
metadata:
  region: &region !CHANGE_ME us-west-2
  # The stack's SecurityGroupId. A group that Ray makes itself always opens SSH to the world.
  group: &group !CHANGE_ME sg-0123456789abcdef0

# The cost cap. A grid asks for all of these at once, so expect to pay for this many until it ends.
max_workers: 4
# ------------------------------------------------------------------------------------------------

cluster_name: compalign  # The stack's ClusterName: the head may start only machines tagged with it.
auth_mode: token
idle_timeout_minutes: 5

provider:
  type: aws
  region: *region
  cache_stopped_nodes: false  # A stopped machine's disk is still billed.

auth:
  ssh_user: ubuntu

# `compalign-search run` reads `resources` to learn what the autoscaler can start. Keep them in step
# with InstanceType.
head_node_type: head
available_node_types:
  head:
    # The driver lives here with the embedding matrices, so the head is never a spot machine.
    # Two of its four cores are kept from trials.
    resources: {CPU: 2}
    node_config:
      <<: &every_node
        # Ubuntu 24.04 with NVIDIA's driver; EC2 looks up the region's newest build at each launch.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        SecurityGroupIds: [*group]
        MetadataOptions: {HttpTokens: required}
        InstanceInitiatedShutdownBehavior: terminate
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: r6i.xlarge  # 4 cores, 32 GiB
      IamInstanceProfile: {Name: compalign-head}
  gpu-worker:
    min_workers: 0
    resources: {CPU: 4, GPU: 1}
    node_config:
      <<: *every_node
      InstanceType: g6.xlarge  # 4 cores, 16 GiB, one NVIDIA L4
      IamInstanceProfile: {Name: compalign-worker}
      InstanceMarketOptions:
        MarketType: spot
        SpotOptions: {SpotInstanceType: one-time, InstanceInterruptionBehavior: terminate}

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
  - bash ~/compalign-ray/node/ubuntu-packages.sh
  - bash ~/compalign-ray/node/install.sh
  - bash ~/compalign-ray/node/add-to-shell.sh
head_setup_commands: []  # Ray's default installs an unpinned boto3.

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats
