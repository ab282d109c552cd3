"""A loaded model may be called from several threads."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.inference.members import _SharedEncoders
from tests.encoders.tiny import tiny_encoder
from tests.support import run_here, tiny_space, weigh_ensembles


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(majority class|collapsed)")
def test_threads_that_share_a_model_get_the_answers_of_one_thread(tmp_path, monkeypatch):
    weigh_ensembles(monkeypatch)
    view = f"embeddings={{P: {{encoder: {tiny_encoder(tmp_path / 'encoder')}}}}}"
    grid = "grid={model: [ngram-linear, linear-probe], views: [P]}"
    run_here(tiny_space(view, grid, "fixed={C: 10}", "samples=1", "confirm.ensemble=true"), tmp_path / "study")
    api.export(tmp_path / "study", tmp_path / "model", cell="ensemble", refit=False)
    model = api.load_model(tmp_path / "model")
    batches = [[f"good{n} word{n}", f"bad{n} word7"] for n in range(8)]
    expected = [model.predict(batch).probabilities for batch in batches]

    def store_and_pause(encoders, name, value):
        """Let the other threads run just when the members' shared encoding has been stored."""
        object.__setattr__(encoders, name, value)
        time.sleep(0.02)

    monkeypatch.setattr(_SharedEncoders, "__setattr__", store_and_pause)
    with ThreadPoolExecutor(4) as pool:
        found = [result.probabilities for result in pool.map(model.predict, batches)]
    np.testing.assert_allclose(found, expected, atol=1e-6)
