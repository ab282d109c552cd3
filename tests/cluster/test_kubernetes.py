"""The RayJob and its Dockerfile, checked without Kubernetes or Docker. test_jobs.py runs the job's command."""

from importlib.metadata import version

import kubernetes_validate
import pytest

from .shipped import CHECKOUT, DOCKERFILE, ray_job

JOB = ray_job()
CLUSTER = JOB["rayClusterSpec"]
GROUPS = {"head": CLUSTER["headGroupSpec"]} | {group["groupName"]: group for group in CLUSTER["workerGroupSpecs"]}
OBJECT_STORE_SHARE = 0.3


def container(name):
    (only,) = GROUPS[name]["template"]["spec"]["containers"]
    return only


def volume_at(name, path):
    (mount,) = (mount for mount in container(name)["volumeMounts"] if mount["mountPath"] == path)
    (volume,) = (volume for volume in GROUPS[name]["template"]["spec"]["volumes"] if volume["name"] == mount["name"])
    return volume


def gibibytes(quantity):
    return int(quantity.removesuffix("Gi"))


def validate(template):
    resource = {"apiVersion": "v1", "kind": "PodTemplate", "template": template}
    return kubernetes_validate.validate(resource, "1.33", strict=True)


@pytest.mark.parametrize("name", GROUPS)
def test_each_pod_fits_the_schema_of_kubernetes_which_refuses_a_misspelt_key(name):
    template = GROUPS[name]["template"]
    assert validate(template) == "1.33"
    with pytest.raises(kubernetes_validate.ValidationError):
        validate({"spec": template["spec"] | {"containers": [container(name) | {"volumeMount": []}]}})


def test_all_tries_of_the_job_together_last_a_day_at_most():
    assert (1 + JOB["backoffLimit"]) * JOB["activeDeadlineSeconds"] <= 24 * 3600


def test_the_job_names_the_pinned_ray():
    assert CLUSTER["rayVersion"] == version("ray")


@pytest.mark.parametrize("name", GROUPS)
def test_each_pod_has_shared_memory_for_the_object_store(name):
    shared = volume_at(name, "/dev/shm")["emptyDir"]
    assert shared["medium"] == "Memory"
    memory = gibibytes(container(name)["resources"]["limits"]["memory"])
    assert OBJECT_STORE_SHARE * memory < gibibytes(shared["sizeLimit"]) < memory


def test_the_builder_is_sent_exactly_what_the_dockerfile_copies():
    copies = [line.split()[1:-1] for line in DOCKERFILE.read_text().splitlines() if line.startswith("COPY ")]
    copied = {source for sources in copies for source in sources}
    rules = (CHECKOUT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert [source for source in copied if not (CHECKOUT / source).exists()] == []
