"""The files of a user's own code that tests write and edit."""

import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def forget():
    """Let the next import read them anew."""
    for name in ("mine", "beside", "gated", "jitter"):
        sys.modules.pop(name, None)
