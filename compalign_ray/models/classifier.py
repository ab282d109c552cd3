"""Fusion × composer × head. With concatenation and the AttentionalLSTM, this is LSTMClassify (Zhu, §3.1)."""

from torch import Tensor

from compalign_ray.models.base import Model, Phase
from compalign_ray.models.batch import Batch
from compalign_ray.models.composer import Composer
from compalign_ray.models.fusion import Fusion
from compalign_ray.models.heads import ClassHead, class_loss
from compalign_ray.models.views import Views


class Classifier(Model):
    def __init__(self, views: Views, fusion: Fusion, composer: Composer, head: ClassHead) -> None:
        super().__init__()
        self.views, self.fusion, self.composer, self.head = views, fusion, composer, head

    def predict(self, batch: Batch) -> Tensor:
        # (words, fusion.width)
        words = self.fusion(self.views(batch.texts))
        # (examples, classes)
        return self.head(self.composer(words, batch.texts).root, batch.text_vectors)

    def phases(self) -> list[Phase]:
        return [classifier_phase(self)]


def classifier_phase(model: Model) -> Phase:
    """Minimise the cross-entropy of the labels, over all but a discriminator."""
    parameters = [value for name, value in model.named_parameters() if not name.startswith("consensus.")]
    return Phase("classifier", parameters, lambda batch: class_loss(model.predict(batch), batch))
