"""What a real TensorBoard shows in its HParams tab."""

import pytest
import requests

from compalign_ray.store import events, records
from compalign_ray.store.location import open_files
from compalign_ray.store.records import EpochRecord, History, Trial
from tests.support import tensorboard, wait_for


@pytest.mark.slow
def test_hparams_has_every_models_parameters_with_the_test_scores_and_the_costs(tmp_path):
    trials = [
        Trial("confirm-1", "probe", {"model": "linear-probe", "C": "auto"}, 0, "confirm"),
        Trial("confirm-2", "lstm", {"model": "lstm", "input_noise": {"kind": "gumbel", "scale": 0.3}}, 0, "confirm"),
    ]
    epoch = EpochRecord(1, {}, 0.5, 1.0, False, 1, None, None, 1.0, 1.0, 1.0, "node")
    test = records.TestRecord(0.75, 1.0, "", {"macro-f1": 0.5}, model_bytes=2000, predict_ms=0.25)
    for trial in trials:
        events.publish(open_files(str(tmp_path)), trial, trial.cell, History([epoch], test=test))
    query = {"experimentName": "", "allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 9}
    with tensorboard(tmp_path / "tensorboard") as address:

        def loaded():
            reply = requests.post(f"{address}data/plugin/hparams/session_groups", json=query)
            groups = reply.json().get("sessionGroups", [])
            return [len(group["metricValues"]) for group in groups] == [8, 8] and groups

        lstm, probe = wait_for(loaded)
    assert (probe["hparams"]["C"], lstm["hparams"]["input_noise"]) == ("auto", "gumbel(scale=0.3)")
    shown = {metric["name"]["tag"]: metric["value"] for metric in lstm["metricValues"]}
    wanted = {"test/score": 0.75, "test/macro-f1": 0.5, "cost/model_bytes": 2000, "cost/predict_ms": 0.25}
    assert wanted.items() <= shown.items()
