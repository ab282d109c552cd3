"""A model whose worker signals itself in the middle of a write: the draft is on disk, and has yet to get its name.

A cue is a file `SIGNAL part-of-a-key` in the folder TEST_BRAKE_FILE-cues. Each is used once.
"""

import os
import signal
from dataclasses import replace
from pathlib import Path

from odd_models import slow

from compalign_ray.store.disk import DiskFiles

_publish = DiskFiles._publish


def _publish_with_cues(files, key, data, put):
    def put_after_the_signal(draft, path):
        for cue in Path(f"{os.environ['TEST_BRAKE_FILE']}-cues").glob("SIG*"):
            name, part = cue.name.split()
            if part in key:
                cue.rename(cue.with_name(f"used by {os.getpid()}"))
                signal.raise_signal(signal.Signals[name])
        put(draft, path)

    return _publish(files, key, data, put_after_the_signal)


def _build(context):
    if "RAY_RAYLET_PID" in os.environ:
        DiskFiles._publish = _publish_with_cues
    return slow.build(context)


entry = replace(slow, build=_build)
