"""cluster/slurm.sbatch under a real Slurm, with the laptop as its controller and two compute nodes.

Slurm knows the nodes by name, and each maps its own name to 127.0.1.1, as Debian and Ubuntu do.
"""

import json
import re
import secrets
import shutil

import pytest

from .hosts import HOME, wait_for
from .lab import OUT, STUDY, trials
from .shipped import BIN, SLURM

TOOLS = ("munged", "sbatch", "slurmctld", "slurmd")

pytestmark = [
    pytest.mark.rehearsal,
    pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason="needs slurmctld, slurmd, slurm-client and munge"),
]

SETTINGS = f"""
ClusterName=lab
SlurmctldHost=laptop({{laptop}})
SlurmUser=root
StateSaveLocation={HOME}/slurm-state
SlurmdSpoolDir={HOME}/slurm-spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
AuthInfo=cred_expire=10
GresTypes=gpu
NodeName=head CPUs=2 RealMemory=8000 Gres=gpu:1
NodeName=worker CPUs=2 RealMemory=8000 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES
"""
CHANGES = (
    "grid={model: [lstm-classify]}",
    "samples=4",
    "asha={max_epochs: 10, grace_epochs: 10}",
    "confirm.seeds=1",
    "resources.cpu=2",
)


def slurm(host, *command):
    """Run a command where Slurm's settings are found and the product's environment is active."""
    activate = f'export SLURM_CONF={HOME}/slurm.conf PATH="{BIN}:$PATH"; cd; "$@"'
    return host.run("bash", "-c", activate, "slurm", *command)


@pytest.fixture(scope="module")
def lab(lab):
    hosts = (lab.laptop, lab.head, lab.worker)
    lab.laptop.environment["COMPALIGN_LEASE_SECONDS"] = "15"  # sbatch hands it on
    key = secrets.token_bytes(64)
    for host in hosts:
        (host.home / "slurm.conf").write_text(SETTINGS.format(laptop=lab.laptop.address))
        names = [f"{'127.0.1.1' if each is host else each.address} {each.name}\n" for each in hosts]
        host.hosts_file.write_text("".join(["127.0.0.1 localhost\n", *names]))
        (host.home / "gres.conf").write_text("Name=gpu File=/dev/null\n")  # a GPU that exists only in Slurm's books
        (host.home / "munge.key").write_bytes(key)
        host.run("mkdir", "/run/munge", f"{HOME}/slurm-state", f"{HOME}/slurm-spool")
        files = [f"--key-file={HOME}/munge.key", "--log-file=/tmp/munge.log", "--seed-file=/tmp/munge.seed"]
        host.run("munged", "--force", *files)
        slurm(host, "slurmctld" if host is lab.laptop else "slurmd", "-L", "/tmp/slurm.log")
    wait_for(lambda: slurm(lab.laptop, "sinfo", "-hNo", "%t").split() == ["idle", "idle"], "Slurm's nodes", 60)
    return lab


def submit(lab, *arguments, options=()):
    return slurm(lab.laptop, "sbatch", "--parsable", *options, SLURM, *arguments).strip()


def describe(lab, job):
    return dict(re.findall(r"(\w+)=(\S*)", slurm(lab.laptop, "scontrol", "show", "job", job)))


def exit_code(lab, job):
    wait_for(lambda: describe(lab, job)["JobState"] in ("COMPLETED", "FAILED"), "the job to end", 600)
    return describe(lab, job)["ExitCode"]


def output(lab, job):
    path = lab.head.home / f"slurm-{job}.out"
    return path.read_text() if path.exists() else ""


def epochs(lab):
    return lab.objects(r"/epoch-\d+\.json$")


def wait_for_ray_to_end(nodes):
    wait_for(lambda: not any(node.ray_processes() for node in nodes), "Ray to end on both nodes", 30)


def test_a_requeued_job_resumes_on_both_nodes_and_leaves_nothing_behind(lab):
    nodes = (lab.head, lab.worker)
    job = submit(lab, "demo", "--out", OUT, *(f"--set={change}" for change in CHANGES))
    wait_for(lambda: "Running command" in output(lab, job), "Ray to start on both nodes", 400)
    token = lab.head.run("bash", "-c", "grep -hzsm1 ^RAY_AUTH_TOKEN= /proc/*/environ | head -zn1").strip("\0")
    token = token.removeprefix("RAY_AUTH_TOKEN=")
    commands = [line for node in nodes for line in node.processes()]
    wait_for(lambda: epochs(lab), "the first epoch", 400)
    slurm(lab.laptop, "scontrol", "requeue", job)
    wait_for(lambda: describe(lab, job)["JobState"] == "PENDING", "the job to be queued again", 120)
    wait_for_ray_to_end(nodes)
    before = epochs(lab)
    slurm(lab.laptop, "scontrol", "update", f"JobId={job}", "StartTime=now")

    assert exit_code(lab, job) == "0:0", output(lab, job)
    assert describe(lab, job)["Restarts"] == "1"
    after = lab.objects()
    assert f"{STUDY}/summary.parquet" in after
    assert before.items() < epochs(lab).items()
    assert json.loads(slurm(lab.laptop, "compalign-search", "status", OUT, "--json"))["complete"]
    assert {row["node"] for row in trials(after)} == {"head", "worker"}
    wait_for_ray_to_end(nodes)

    logs = [path for node in nodes for path in node.tmp.glob(f"compalign-{job}-0/ray/session_2*/logs/**/*")]
    assert logs
    assert len(token) == 64
    texts = [output(lab, job), *commands, *(path.read_text(errors="replace") for path in logs if path.is_file())]
    assert not any(secret in text for text in texts for secret in (token, lab.node_secret))


def test_a_job_on_one_node_runs_its_search(lab):
    changes = (f"--set={change}" for change in (*CHANGES, "samples=1", "asha={max_epochs: 1}"))
    job = submit(lab, "demo", "--out", f"{OUT}-alone", *changes, options=["--nodes=1", "--nodelist=head"])
    assert exit_code(lab, job) == "0:0", output(lab, job)
    assert {row["node"] for row in trials(lab.objects("parquet$"), f"{STUDY}-alone")} == {"head"}
    wait_for_ray_to_end((lab.head,))


def test_the_exit_code_of_a_job_is_that_of_the_search(lab):
    job = submit(lab, "missing.yaml", "--out", OUT, options=["--gres=none"])
    assert exit_code(lab, job) == "2:0", output(lab, job)
    assert "missing.yaml" in output(lab, job).rpartition("Running command")[2].partition("\n")[2]
    wait_for_ray_to_end((lab.head, lab.worker))


def test_a_job_whose_ray_cannot_start_fails(lab):
    # Ray refuses a port that lies in the range of its workers.
    options = ["--nodes=1", "--nodelist=head", "--export=ALL,COMPALIGN_RAY_PORT=10005"]
    job = submit(lab, "demo", "--out", OUT, options=options)
    assert exit_code(lab, job) == "1:0", output(lab, job)
    assert "The search did not start" in output(lab, job)
