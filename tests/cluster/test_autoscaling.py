"""A real `ray up` of the AWS file. moto plays EC2, and the lab's machines play its instances."""

import shutil
import sys
from pathlib import Path

import boto3
import pytest
import yaml

from .hosts import wait_for
from .lab import BUCKET, PREFIX, listens, trials
from .shipped import AWS, create_stack, filled_in

pytestmark = pytest.mark.rehearsal

REGION = "us-west-2"
EC2_PORT = 5000


@pytest.fixture(scope="module")
def ec2(lab):
    """Prepare the account and the cluster file, and return a client for use on the laptop."""
    address = lab.laptop.address
    endpoint = f"http://{address}:{EC2_PORT}"
    server = [sys.executable, Path(__file__).with_name("ec2_server.py"), address, str(EC2_PORT)]
    lab.laptop.start("ec2", *server, lab.head.address, lab.worker.address)
    for host in (lab.laptop, lab.head):
        with (host.home / ".aws" / "config").open("a") as settings:
            settings.write(f"services = moto\n[services moto]\nec2 =\n  endpoint_url = {endpoint}\n")

    # The machines already trust the laptop's key. Put it where Ray looks for a key of its own.
    key_name = f"ray-autoscaler_{REGION}"
    (lab.laptop.home / ".ssh").mkdir()
    shutil.copy(lab.laptop.home / "key", lab.laptop.home / ".ssh" / f"{key_name}.pem")

    session = boto3.Session("testing", "testing", region_name=REGION)
    ec2 = session.client("ec2", endpoint_url=endpoint)
    with lab.laptop.network():
        wait_for(lambda: listens(address, EC2_PORT), "moto", 60)
        ec2.import_key_pair(KeyName=key_name, PublicKeyMaterial=(lab.laptop.home / "key.pub").read_bytes())
        stacks = session.client("cloudformation", endpoint_url=endpoint)
        group = create_stack(stacks, Bucket=BUCKET, Prefix=PREFIX, SshRange=f"{address}/32")

    # The lab has one machine to be a worker, and five idle minutes are long to wait.
    config = yaml.safe_load(filled_in(AWS, region=REGION, group=group))
    lab.use(config | {"max_workers": 1, "idle_timeout_minutes": 1})
    return ec2


def test_a_search_starts_a_gpu_worker_which_goes_away_afterwards(lab, ec2):
    def machines():
        with lab.laptop.network():
            reservations = ec2.describe_instances()["Reservations"]
        return sorted(
            (instance.get("InstanceLifecycle", "on-demand"), instance["State"]["Name"])
            for reservation in reservations
            for instance in reservation["Instances"]
        )

    lab.ray("up", "--yes")
    assert machines() == [("on-demand", "running")]

    lab.search()
    assert {row["node"] for row in trials(lab.objects())} == {"worker"}

    scaled_back = [("on-demand", "running"), ("spot", "terminated")]
    wait_for(lambda: machines() == scaled_back, "the idle worker to be terminated", 300)

    lab.ray("down", "--yes")
    assert machines() == [("on-demand", "terminated"), ("spot", "terminated")]
