"""What the networks that tag have in common."""

from abc import abstractmethod

from torch import Tensor

from compalign_ray.models.base import Loss, Model, Phase
from compalign_ray.models.classifier import classifier_phase
from compalign_ray.models.context import Context
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.taggers.frames import TaggedBatch
from compalign_ray.models.taggers.output import Crf, CrfSettings, Softmax


class Tagger(Model):
    """It scores each tag of each row, and a softmax or a CRF makes probabilities of the scores."""

    noise: InputNoise

    def __init__(self, context: Context, crf_pace: float) -> None:
        super().__init__()
        allowed = context.tagging.moves(context.classes)
        self.output = Crf(allowed, crf_pace) if CrfSettings.pick(context.params).crf else Softmax(allowed)

    @abstractmethod
    def scores(self, batch: TaggedBatch) -> Tensor:
        """Return the scores, (rows, classes)."""

    def predict(self, batch: TaggedBatch) -> Tensor:
        return self.output(self.scores(batch), batch)

    def phases(self) -> list[Phase]:
        return [classifier_phase(self, self.noise, lambda batch: Loss(self.output.loss(self.scores(batch), batch)))]
