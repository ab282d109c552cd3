"""The ranges that are searched for a model when a space names none."""

from collections.abc import Mapping

from compalign_ray.models.entry import Entry
from compalign_ray.models.settings import Parameter
from compalign_ray.space.sampling import Distribution

LR_FACTOR = 4
ENCODER_LR_FACTOR = 2
"""A network's rate is searched within the first factor of its default, and a pretrained encoder's within the second."""
MOST_DROPOUT = 0.5


def default_ranges(entry: Entry, parameters: Mapping[str, Parameter]) -> dict[str, Distribution]:
    """Return the entry's own ranges or else the usual ones, which are of the learning rate and the dropouts."""
    written = _usual(parameters) if entry.ranges is None else entry.ranges
    return {
        name: Distribution.parse(spelled, parameters[name].check)
        for name, spelled in written.items()
        if name in parameters
    }


def _usual(parameters: Mapping[str, Parameter]) -> dict[str, dict[str, list[float]]]:
    ranges = {}
    if "lr" in parameters:
        if parameters["lr"].default is None:  # the rate follows from the size of a pretrained encoder
            return {"lr_factor": _around(parameters["lr_factor"].default, ENCODER_LR_FACTOR)}
        ranges["lr"] = _around(parameters["lr"].default, LR_FACTOR)
    for name in ("dropout", "input_dropout"):
        if name in parameters and isinstance(parameters[name].default, float):
            ranges[name] = {"uniform": [0.0, max(MOST_DROPOUT, parameters[name].default)]}
    return ranges


def _around(default: float, factor: float) -> dict[str, list[float]]:
    return {"loguniform": [default / factor, default * factor]}
