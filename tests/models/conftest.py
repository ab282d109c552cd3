import pytest

from compalign_ray.models.composers import attentional_lstm, lstm


@pytest.fixture(params=["cpu kernels", "gpu path"])
def either_path(request, monkeypatch):
    """The code that a GPU runs is plain torch, so its logic can be checked on a CPU."""
    if request.param == "gpu path":
        for module in (lstm, attentional_lstm):
            monkeypatch.setattr(module, "uses_kernels", lambda _: False)
