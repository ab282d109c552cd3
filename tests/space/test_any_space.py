"""Any space is either refused with a message, or expands to trials that build and take a step."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from compalign_ray.errors import InputError
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space

VALUES = {
    "model": ["lstm-classify", "align-embed-shared", "cnn", "tree-rnn", "ngram-linear", "linear-probe", "cvg"],
    "views": ["A", "A+L", "L"],
    "fusion": ["concatenate", "gcca", "consensus-separate"],
    "consensus_rate": [0, 0.5],
    "adversary": ["negate", "confusion"],
    "noise": ["none", "gumbel"],
    "input_noise": ["rayleigh", "adversarial"],
    "noise_scale": [0.1, 2],
    "input_noise_scale": [0.1, 2],
    "window": ["none", 3],
    "window_step": [2, 5],
    "vote": ["mean", "majority"],
    "pairing": ["siamese", "joined"],
    "joined_length": [1, 9],
    "latent": [2, 3],
    "layers": [1, 2],
    "class_weights": ["none", "balanced"],
    "tune_embeddings": [True, False],
}
BASE = [
    "task.limit={train: 12, dev: 4, test: 4}",
    "embeddings={A: {path: 'generated:a.vec'}, L: {learn: 3}}",
    "samples=1",
]


@st.composite
def sections(draw):
    space = {"grid": {}, "search": {}, "fixed": {"hidden": 2, "trees": "balanced"}}
    for name in ["model", *draw(st.lists(st.sampled_from(list(VALUES)[1:]), max_size=4, unique=True))]:
        section = draw(st.sampled_from(list(space)))
        values = draw(st.lists(st.sampled_from(VALUES[name]), min_size=1, max_size=2, unique=True))
        if section == "search" and name != "model" and draw(st.booleans()):
            space[section][name] = {"choice": values}
        else:
            space[section][name] = values[0] if section == "fixed" else values
    return space


def assert_builds(space, *changes):
    expansion = load_space("demo", [*BASE, *changes, *(f"{key}={json.dumps(value)}" for key, value in space.items())])
    prepared = prepare(expansion, SILENT)
    for cell in make_plan(expansion, prepared).cells:
        for trial in cell.trials:
            learner = prepared.variants["plain"].learner(trial.params)
            assert np.isfinite(learner.advance(1).dev.loss)


@settings(suppress_health_check=list(HealthCheck))
@given(sections(), st.booleans())
@pytest.mark.slow
def test_any_space_is_refused_or_builds(space, paired):
    try:
        assert_builds(space, *(["task.text2=TEXT"] if paired else []))
    except InputError as error:
        assert str(error).startswith("--set: ")


@pytest.mark.parametrize(
    ("grid", "search"),
    [
        ({"model": ["lstm-classify"], "consensus_rate": [0, 1]}, {"fusion": ["concatenate", "consensus-separate"]}),
        ({"window": ["none", 3]}, {"model": ["lstm-classify", "tree-rnn"]}),
    ],
)
def test_a_grid_value_that_a_trial_drops_stays_dropped(grid, search):
    assert_builds({"grid": grid, "search": search, "fixed": {"hidden": 2, "trees": "balanced"}})
