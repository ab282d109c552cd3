"""A moto server whose instances have the addresses of the lab's machines, so that SSH reaches them.

Usage: python ec2_server.py ADDRESS PORT HEAD_ADDRESS WORKER_ADDRESS
"""

import sys

from moto.ec2.models.instances import Instance
from moto.server import main

if __name__ == "__main__":
    address, port, head, worker = sys.argv[1:]
    machine = property(lambda instance: worker if instance.lifecycle == "spot" else head)
    Instance.private_ip = Instance.private_ip_address = machine
    Instance.public_ip = Instance.public_ip_address = machine
    main(["--host", address, "--port", port])
