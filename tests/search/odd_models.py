"""Users' own models that misbehave on cue. A test names them as `odd_models:NAME`."""

import gc
import os
import signal
import sys
import time
import weakref
from dataclasses import replace
from pathlib import Path

import torch

from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.models.entry import Entry
from compalign_ray.models.inputs import WORD_IDS
from compalign_ray.models.views import LearnedView, Views

_BASE = CATALOGUE["align-embed-separate"]


def _hooked(hook):
    """`hook` is called with the head and its inputs."""

    def build(context):
        model = _BASE.build(context)
        model.head.register_forward_pre_hook(hook)
        return model

    return replace(_BASE, build=build)


def _doing(action):
    return _hooked(lambda *_: action() and None)


def _telling_its_place(entry):
    """On a worker, it notes what it was given."""

    def build(context):
        ray = sys.modules.get("ray")
        if ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id():
            (node,) = (node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())
            with open(f"{os.environ['TEST_BRAKE_FILE']}-places", "a") as log:
                print(context.params["model"], len(ray.get_gpu_ids()), node["Resources"].get("GPU", 0), file=log)
        return entry.build(context)

    return replace(entry, build=build)


def _sum_without_views(context):
    return CATALOGUE["sum-of-words"].build(replace(context, views=Views([LearnedView(len(context.folded), 8)])))


def _fit_eight_texts(head, inputs):
    if head.training and len(inputs[0]) > 8:
        torch.empty(2**50)


_in_memory = weakref.WeakSet()
shortages = []


def _fit_two_models(head, inputs):
    _in_memory.add(head)
    if len(_in_memory) > 2:
        gc.collect()
    if len(_in_memory) > 2:
        shortages.append(len(_in_memory))
        raise torch.OutOfMemoryError("CUDA out of memory.")


def _obey_the_brake():
    if os.path.exists(os.environ["TEST_BRAKE_FILE"]):
        time.sleep(0.04)


def _wait_for_another_worker():
    meeting = Path(f"{os.environ['TEST_BRAKE_FILE']}-meeting")
    if meeting.is_dir():
        (meeting / str(os.getpid())).touch()
        while len(list(meeting.iterdir())) < 2:
            time.sleep(0.1)


sociable = _doing(_wait_for_another_worker)
slow = _doing(_obey_the_brake)
broken = _doing(lambda: 1 / 0)
greedy = _doing(lambda: torch.empty(2**50))
killed = _doing(lambda: os.kill(os.getpid(), signal.SIGKILL))
cramped = _hooked(_fit_eight_texts)
baseline = _telling_its_place(Entry(_sum_without_views, (), inputs=WORD_IDS, uses_gpu=False))
small = _telling_its_place(slow)
other = _telling_its_place(CATALOGUE["lstm"])
two_fit = _hooked(_fit_two_models)
