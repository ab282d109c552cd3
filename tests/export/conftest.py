from functools import cache

import pytest


@pytest.fixture(scope="session")
def quick_exporter():
    """Let torch's exporter keep its table of operators, which it would spend half a second on for every graph."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ONNXRegistry, "from_torchlib", staticmethod(cache(ONNXRegistry.from_torchlib)))
        yield
