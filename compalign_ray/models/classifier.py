"""Fusion × composer × head. With concatenation and the AttentionalLSTM, this is LSTMClassify (Zhu, §3.1)."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from compalign_ray.models.base import Loss, Model, Phase
from compalign_ray.models.composer import Composer
from compalign_ray.models.fusion import Fusion
from compalign_ray.models.heads import ClassHead, class_loss
from compalign_ray.models.input_noise import InputNoise
from compalign_ray.models.padded_batch import AnyBatch
from compalign_ray.models.views import Views


class Classifier(Model):
    def __init__(
        self, views: Views, fusion: Fusion, composer: Composer, head: ClassHead, noise: InputNoise | None = None
    ) -> None:
        super().__init__()
        self.views = views
        self.fusion = fusion
        self.composer = composer
        self.head = head
        self.noise = noise or InputNoise()
        self.capturable = composer.capturable

    def predict(self, batch: AnyBatch) -> Tensor:
        # (words, fusion.width)
        words, texts = self.noise(self.fusion(self.views(batch.texts)), batch.texts)
        # (examples, classes)
        return self.head(self.composer.compose(words, texts).root, batch.text_vectors, batch.features)

    def phases(self) -> list[Phase]:
        return [classifier_phase(self, self.noise)]


def classifier_phase(model: Model, noise: InputNoise | None = None, loss: Callable[[Any], Loss] | None = None) -> Phase:
    """Minimise `loss`, or else the task's own, over all parameters but a discriminator's."""
    parameters = [
        value for name, value in model.named_parameters() if value.requires_grad and not name.startswith("consensus.")
    ]

    def task_loss(batch: AnyBatch) -> Loss:
        return class_loss(model.predict(batch), batch)

    loss = loss or task_loss
    return Phase("classifier", parameters, noise.around(loss, parameters) if noise else loss)
