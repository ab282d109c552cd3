"""Users' own models that misbehave on cue. A test names them as `odd_models:NAME`."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import torch

from compalign_ray.models.catalogue import CATALOGUE

_BASE = CATALOGUE["align-embed-separate"]


def _doing(action):
    def build(context):
        model = _BASE.build(context)
        model.head.register_forward_pre_hook(lambda *_: action() and None)
        return model

    return replace(_BASE, build=build)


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
