"""What a trial is made of, and stable hashes: the same content gives the same id on any machine."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """The SHA-256 of arrays, bytes and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            data = np.ascontiguousarray(part).reshape(-1).view(np.uint8).data
        else:
            data = memoryview(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode())
        hasher.update(len(data).to_bytes(8))
        hasher.update(data)
    return hasher.hexdigest()


def view_names(params: Mapping[str, Any]) -> list[str]:
    return params["views"].split("+") if "views" in params else []


def seed_for(*parts: Any) -> int:
    return int(digest(*parts)[:8], 16) >> 1
