"""The `task` of a search space, checked against its format."""

from typing import Any, Self

from pydantic import model_validator

from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.readers.formats import FORMATS, readers_of
from compalign_ray.corpora.task_keys import COMMON_KEYS, TaskKeys
from compalign_ray.errors import suggest
from compalign_ray.section import SpaceFault
from compalign_ray.tasks.kind import TaskKind

_STANDS_FOR = {"rmse": "r2", "accuracy": "token-accuracy", "f1": "span-f1"}
"""Other names of metrics. R² ranks models as RMSE does, with higher being better."""


def _fault(key: str, message: str) -> ValueError:
    return ValueError(SpaceFault((key,), message))


class TaskSpec(TaskKeys):
    @property
    def reader(self) -> Format:
        return readers_of(self.format)[self.target]

    @property
    def kind(self) -> TaskKind:
        return self.reader.kinds[self.target]

    @property
    def columns(self) -> list[str]:
        """The corpus's own names for all that a model reads: its text, a pair's second text, and the features."""
        return [*self.reader.columns(self), *self.features]

    @property
    def paired(self) -> bool:
        return len(self.reader.columns(self)) > len(self.text_parts)

    @model_validator(mode="before")
    @classmethod
    def _settle_target_and_metric(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("format") is None:
            return data
        name = str(data["format"])
        if name not in FORMATS:
            raise _fault("format", f"{name!r} is not valid. {suggest(name, FORMATS)}")
        readers = readers_of(name)
        target = str(data["target"]) if data.get("target") else FORMATS[name].usual_target(data)
        if target not in readers:
            advice = suggest(target, filter(None, readers)) if any(readers) else "Remove it."
            raise _fault("target", f"The format {name} has no such target. {advice}")
        metrics = readers[target].kinds[target].metrics
        metric = str(data.get("metric") or metrics[0]).lower().replace("_", "-")
        if metric not in metrics:
            metric = _STANDS_FOR.get(metric, metric)
        if metric not in metrics:
            raise _fault("metric", f"This task is scored by {' or '.join(metrics)}. Name that, or remove the key.")
        return data | {"target": target, "metric": metric}

    @model_validator(mode="after")
    def _keys_suit_format(self) -> Self:
        self.reader.check(self)
        for key, field in type(self).model_fields.items():
            if key not in (*COMMON_KEYS, *self.reader.keys) and getattr(self, key) != field.default:
                raise _fault(key, f"The format {self.format} does not use it. Remove it.")
        return self
