"""What `predict_ms` counts, by a clock that only the tokeniser moves."""

import time

import pytest

from compalign_ray import api
from compalign_ray.corpora.tokens import reader
from tests.support import run_here, tiny_space


@pytest.mark.slow
def test_the_time_of_a_prediction_includes_tokenising(monkeypatch, tmp_path):
    clock = [0.0]
    tokenise = reader.tokenise

    def slowly(texts, *arguments):
        clock[0] += len(texts)
        return tokenise(texts, *arguments)

    monkeypatch.setattr(reader, "tokenise", slowly)
    monkeypatch.setattr(time, "process_time", lambda: clock[0])
    run_here(tiny_space("grid={model: [sum-of-words], views: [A]}", "samples=1", "task.text2=TEXT"), tmp_path)
    assert api.read(tmp_path).summary["predict_ms"].to_pylist() == [pytest.approx(2000, abs=50)]
