"""A model's defaults are the best settings that are known for the task."""

import pytest

from compalign_ray.space.loading import load_space
from compalign_ray.space.parameters import declared


def trials(space, *changes):
    return {cell.name: cell.trials for cell in load_space(space, changes).cells}


@pytest.mark.parametrize("name", ["sst", "sick", "semeval", "logic"])
def test_the_settings_of_a_shipped_space_are_its_models_defaults(name, tmp_path):
    path = [f"task.path={tmp_path}"] * (name != "logic")
    shipped = trials(f"lecture-{name}", *path)
    shipped.pop("paragraph-vector", None)  # which does better without the dropout
    assert shipped.items() <= trials(f"lecture-{name}", *path, "fixed={}", "overrides=[]").items()


def test_the_default_parser_is_the_better_one_of_its_shipped_space():
    (default,) = trials("lecture-parser", "grid={model: [transition-parser]}", "fixed={}", "overrides=[]").values()
    assert default == trials("lecture-parser")["transition-parser context_layers=1"]


@pytest.mark.parametrize(
    ("changes", "weights"),
    [
        ([], "none"),
        (["task.metric=macro-f1"], "balanced"),
        (["task.metric=macro-f1", "task.rules.defaults=general"], "none"),
    ],
)
def test_classes_weigh_alike_where_the_metric_counts_them_alike(changes, weights):
    assert declared("ngram-linear", load_space("demo", changes).space.task)["class_weights"].default == weights
