"""The average of an epoch's weights, which lies nearer the optimum than those of its last step (Polyak 1990)."""

from collections.abc import Sequence

from torch import Tensor, nn


class WeightAverage:
    """Between epochs the model holds the average, so that it is what is scored, checkpointed and exported.

    The optimizer goes on from its own weights. Step n of an epoch counts n times in the average.
    """

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self.weights = [parameter.detach() for parameter in parameters]
        self.others = [weight.clone() for weight in self.weights]
        """During an epoch these are the average so far, and between epochs the optimizer's weights."""

    def start(self, epoch: int) -> None:
        if epoch > 1:
            self.swap()

    def add(self, step: int) -> None:
        """Take in the weights after an epoch's step 1, 2, …"""
        for average, weight in zip(self.others, self.weights, strict=True):
            average.lerp_(weight, 2 / (step + 1))

    def swap(self) -> None:
        for other, weight in zip(self.others, self.weights, strict=True):
            kept = weight.clone()
            weight.copy_(other)
            other.copy_(kept)

    def state(self) -> dict[str, Tensor]:
        return {f"unaveraged/{place}": weight for place, weight in enumerate(self.others)}
