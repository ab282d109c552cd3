"""The account template and the AWS cluster file, against a moto server on loopback."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
import yaml
from moto.server import ThreadedMotoServer

from .shipped import ACCOUNT, AWS, CHECKOUT, OFFLINE, create_stack, filled_in

pytestmark = pytest.mark.slow

REGION = "us-west-2"
SSH_RANGE = "203.0.113.7/32"


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    """A boto3 session on an empty account. Child processes reach the same account."""
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    environment = OFFLINE | {
        "HOME": str(tmp_path_factory.mktemp("home")),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        yield boto3.Session(region_name=REGION)
    server.stop()


@pytest.fixture(scope="module")
def group_id(aws):
    client = aws.client("cloudformation")
    return create_stack(client, Bucket="lab-results", Prefix="compalign", SshRange=SSH_RANGE)


def launch(folder, group_id):
    cluster_file = folder / "cluster.yaml"
    cluster_file.write_text(filled_in(AWS, region=REGION, group=group_id))
    launcher = Path(__file__).with_name("aws_launcher.py")
    command = [sys.executable, launcher, cluster_file, folder / "report.json"]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=300, check=False)


@pytest.fixture(scope="module")
def report(group_id, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    result = launch(folder, group_id)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def nodes(aws, report):
    """The running instances, by kind."""
    running = aws.resource("ec2").instances.filter(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
    found = [({tag["Key"]: tag["Value"] for tag in node.tags}["ray-node-type"], node) for node in running]
    assert sorted(kind for kind, _ in found) == ["head", "worker"]
    return dict(found)


def launch_request(calls):
    return next(call["params"] for call in calls if call["action"] == "ec2:RunInstances")


def role_of(aws, node):
    profile = aws.resource("iam").InstanceProfile(node.iam_instance_profile["Arn"].rpartition("/")[2])
    (role,) = profile.roles
    return role


def inline_statements(role):
    (policy,) = role.policies.all()
    # moto returns a stack's inline policy as the text of a Python dict, which is also YAML.
    return yaml.safe_load(str(policy.policy_document))["Statement"]


def test_head_and_workers_have_their_own_instance_profiles(nodes):
    assert nodes["head"].iam_instance_profile["Arn"].endswith("/compalign-head")
    assert nodes["worker"].iam_instance_profile["Arn"].endswith("/compalign-worker")


def test_workers_are_spot_and_the_head_is_on_demand(nodes, report):
    assert nodes["worker"].instance_lifecycle == "spot"
    assert nodes["head"].instance_lifecycle is None
    # A persistent request would bring machines back after `ray down`.
    options = launch_request(report["head"])["InstanceMarketOptions"]["SpotOptions"]
    assert options["SpotInstanceType"] == "one-time"


def test_only_ssh_from_the_named_range_gets_in(aws, nodes, group_id):
    for node in nodes.values():
        assert [group["GroupId"] for group in node.security_groups] == [group_id]
    rules = aws.resource("ec2").SecurityGroup(group_id).ip_permissions
    from_addresses = [
        (rule["IpProtocol"], rule["FromPort"], rule["ToPort"], addresses["CidrIp"])
        for rule in rules
        for addresses in rule["IpRanges"]
    ]
    from_groups = [(rule["IpProtocol"], pair["GroupId"]) for rule in rules for pair in rule["UserIdGroupPairs"]]
    assert from_addresses == [("tcp", 22, 22, SSH_RANGE)]
    assert from_groups == [("-1", group_id)]


def test_ray_adds_no_role_or_firewall_rule_of_its_own(report):
    changes = {call["action"] for call in report["laptop"] if ":Describe" not in call["action"]}
    assert changes == {"ec2:CreateKeyPair", "ec2:RunInstances"}


def test_a_group_that_does_not_exist_stops_the_launch(aws, nodes, tmp_path):
    before = len(list(aws.resource("ec2").instances.all()))
    result = launch(tmp_path, "sg-0123456789abcdef0")
    assert result.returncode != 0
    assert "Failed to detect a security group" in result.stdout + result.stderr
    assert len(list(aws.resource("ec2").instances.all())) == before


def test_the_head_is_told_of_gpu_workers_that_scale_from_zero(report):
    types = report["head_config"]["available_node_types"]
    assert "GPU" not in types["head"]["resources"]
    assert (types["gpu-worker"]["min_workers"], types["gpu-worker"]["max_workers"]) == (0, 4)
    assert types["gpu-worker"]["resources"]["GPU"] == 1


def test_none_of_rays_default_images_or_commands_is_left(report):
    config = report["head_config"]
    images = {launch_request(report[caller])["ImageId"] for caller in ("laptop", "head")}
    assert [image.startswith("resolve:ssm:") for image in images] == [True]
    assert config["head_setup_commands"] == config["worker_setup_commands"] == config["setup_commands"]
    assert "--include-dashboard=false" in config["head_start_ray_commands"][-1]
    assert config["auth_mode"] == "token"


def test_the_head_may_make_the_ec2_calls_it_needs_and_no_others(aws, nodes, report):
    statements = inline_statements(role_of(aws, nodes["head"]))
    allowed = {action for statement in statements for action in statement["Action"]}
    assert {action for action in allowed if action.startswith("ec2:")} == {call["action"] for call in report["head"]}


def test_workers_carry_the_tag_that_the_heads_policy_demands(aws, nodes, report):
    by_name = {statement["Sid"]: statement for statement in inline_statements(role_of(aws, nodes["head"]))}
    (specification,) = launch_request(report["head"])["TagSpecifications"]
    tags = {f"aws:RequestTag/{tag['Key']}": tag["Value"] for tag in specification["Tags"]}
    assert by_name["StartOnlyTaggedMachines"]["Condition"]["StringEquals"].items() <= tags.items()
    assert by_name["GiveWorkersTheirRole"]["Resource"] == role_of(aws, nodes["worker"]).arn


@pytest.mark.parametrize(
    ("parameter", "good", "bad"),
    [
        ("SshRange", SSH_RANGE, "0.0.0.0/0"),
        ("SshRange", "10.0.0.0/8", "203.0.113.7"),
        ("Prefix", "lab/compalign", "compalign/"),
        ("Prefix", "compalign", "*"),
        ("Bucket", "lab-results", "s3://lab-results"),
    ],
)
def test_the_template_refuses_values_that_would_widen_or_break_access(parameter, good, bad):
    declared = yaml.safe_load(ACCOUNT.read_text())["Parameters"][parameter]
    assert "Default" not in declared
    assert re.fullmatch(declared["AllowedPattern"], good)
    assert not re.fullmatch(declared["AllowedPattern"], bad)
