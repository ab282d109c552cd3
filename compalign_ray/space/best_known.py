"""The settings that did best on dev for some models on some tasks. On those tasks they are the models' defaults."""

from dataclasses import dataclass

from compalign_ray.corpora.task import TaskSpec
from compalign_ray.models.settings import Params
from compalign_ray.tasks.tagging import ROLES, SPANS, TAGS

_TREES = ("tree-rnn", "su-rnn", "mv-rnn", "rntn", "deep-tree-rnn", "tree-lstm", "child-sum-tree-lstm")


@dataclass(frozen=True)
class Known:
    task: Params
    """The values that a task must have for these of its keys."""
    models: tuple[str, ...]
    settings: Params


_SST = {"format": "sst"}
_SICK = {"format": "sick"}
_LOGIC = {"format": "natural-logic"}
KNOWN = [
    Known(
        {"target": "multi-label"}, ("lstm-classify", "bilstm-max", "sum-of-words", "align-embed-separate"), {"lr": 1e-2}
    ),
    Known({"target": "multi-label"}, ("fine-tune",), {"lr_factor": 3.0, "decay_epochs": 5}),
    Known(_SST, (*_TREES, "lstm", "cnn", "sum-of-words"), {"input_dropout": 0.4, "dropout": 0.2}),
    Known(
        _SST,
        ("deep-tree-rnn",),
        {"hidden": 174, "layers": 4, "clip": 5.0, "lr": 1e-3, "lr_decay": 0.88, "weight_decay": 0.1, "dropout": 0.25},
    ),
    Known(
        _SICK,
        ("sum-of-words", "lstm", "tree-lstm", "child-sum-tree-lstm"),
        {"lr": 5e-3, "lr_decay": 0.85, "batch_size": 32, "input_dropout": 0.1},
    ),
    Known(_SICK, ("tree-rnn",), {"start": "average", "lr": 8e-4, "lr_decay": 0.9, "input_dropout": 0.2}),
    Known(
        _SICK,
        ("rntn",),
        {"start": "average", "hidden": 24, "head_hidden": 150, "input_dropout": 0.21}
        | {"lr": 9.6e-4, "lr_decay": 0.97, "weight_decay": 0.027},
    ),
    Known({"format": "semeval"}, ("mv-rnn",), {"start": "average", "hidden": 48, "input_dropout": 0.4, "dropout": 0.1}),
    Known(
        _LOGIC,
        ("tree-rnn", "rntn", "tree-lstm", "lstm"),
        {"hidden": 48, "lr": 3e-3, "lr_decay": 0.92, "batch_size": 64, "input_dropout": 0.0},
    ),
    Known(_LOGIC, ("rntn",), {"hidden": 24}),
    Known(_LOGIC, ("tree-lstm", "lstm"), {"lr": 1e-2, "lr_decay": 0.85, "batch_size": 128, "weight_decay": 0.05}),
    Known(
        _LOGIC | {"target": "terms"},
        ("rntn",),
        {"hidden": 32, "lr": 1e-2, "lr_decay": 0.985, "input_dropout": 0.1, "weight_decay": 0.1},
    ),
    Known(
        {"format": "conllu"},
        ("transition-parser",),
        {"context_layers": 1, "activation": "relu", "hidden": 128, "word_width": 64, "lr": 3e-3, "lr_decay": 0.7},
    ),
    Known({"kind": SPANS}, ("bilstm-tagger",), {"crf": True}),
    *(Known({"kind": kind}, ("quick-tune",), {"select": "score"}) for kind in (TAGS, SPANS, ROLES)),
]
"""A later row wins over an earlier one."""


def best_known(model: str, task: TaskSpec) -> Params:
    """Return the defaults that take the place of the model's general ones on this task."""
    if task.rules.defaults == "general":
        return {}
    # Where the metric counts every class alike, so does the loss.
    settings = {"class_weights": "balanced"} if task.metric == "macro-f1" else {}
    for known in KNOWN:
        if model in known.models and all(getattr(task, key) == value for key, value in known.task.items()):
            settings |= known.settings
    return settings
