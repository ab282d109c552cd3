"""`feature-crf`: a linear-chain CRF on the classic features of a word and its neighbours, with no vectors.

As in CRFsuite, a feature has a weight only for the tags that train has it with.
"""

import numpy as np
import torch
from torch import Tensor

from compalign_ray import bio
from compalign_ray.models.base import Model, Phase
from compalign_ray.models.context import Context
from compalign_ray.models.controls.linear import take_shapes
from compalign_ray.models.taggers.frames import Frames, TaggedBatch
from compalign_ray.models.taggers.templates import ROLE_TEMPLATES, WORD_TEMPLATES, feature_keys


class FeatureCrf(Model):
    """Its buffers get their sizes when it is fitted or loaded."""

    usual_c = 3.0
    present: Tensor
    """The classes that train has. The model's own tags are places in this."""
    keys: Tensor
    """(features,) ascending."""
    starts: Tensor
    """(features + 2,) where each feature's weights start. One further feature has none, and stands for any unknown."""
    tags: Tensor
    """(weights,) the tag that each is for."""
    weight: Tensor
    moves: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.classes = context.classes
        self.tagging = context.tagging
        self.templates = ROLE_TEMPLATES if context.tagging.predicates else WORD_TEMPLATES
        types = {"present": torch.int64, "keys": torch.int64, "starts": torch.int32, "tags": torch.int16}
        for name, dtype in (types | {"weight": torch.float32, "moves": torch.float32}).items():
            self.register_buffer(name, torch.zeros(0, dtype=dtype))
        self.register_load_state_dict_pre_hook(take_shapes)

    def fit_features(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """Choose the features and their tags. Return each row's features, (rows, templates), and its own tag."""
        # Every sentence can be all O, so a new one always has some valid sequence.
        present = np.union1d(frames.tags, [bio.OUTSIDE])
        labels = np.searchsorted(present, frames.tags)
        # Most rows are outside every span, and a feature that only one of those has tells nothing.
        worth = 1 + (frames.tags != bio.OUTSIDE) if self.tagging.spans else np.full(len(labels), 2)
        features = np.empty((len(labels), len(self.templates)), np.int32)
        keys, pairs = [], []
        count = 0
        for column, of_rows in enumerate(feature_keys(frames, self.templates)):
            distinct, index = np.unique(of_rows, return_inverse=True)
            kept = np.bincount(index, worth) > 1
            numbers = np.where(kept, count + np.cumsum(kept) - 1, -1)[index]
            features[:, column] = numbers
            keys.append(distinct[kept])
            pairs.append(np.unique((numbers * len(present) + labels)[numbers >= 0]))
            count += len(keys[-1])
        features[features < 0] = count
        owners, tags = np.divmod(np.concatenate(pairs), len(present))
        self.present = torch.from_numpy(present).long()
        self.keys = torch.from_numpy(np.concatenate(keys))
        self.starts = torch.from_numpy(np.searchsorted(owners, np.arange(count + 2))).int()
        self.tags = torch.from_numpy(tags).short()
        return features, labels

    def allowed_moves(self) -> np.ndarray:
        """Say which of its own tags may follow which."""
        kept = np.append(self.present.cpu().numpy(), self.classes)
        return self.tagging.moves(self.classes)[np.ix_(kept, kept)]

    def features(self, frames: Frames) -> np.ndarray:
        known = self.keys.cpu().numpy()
        keys = np.stack([*feature_keys(frames, self.templates)], axis=1)
        places = np.searchsorted(known, keys)
        return np.where(known.take(places, mode="clip") == keys, places, len(known)).astype(np.int32)

    def predict(self, batch: TaggedBatch) -> Tensor:
        from compalign_ray.models.kernels.chain import sum_over_frames
        from compalign_ray.models.kernels.sparse_chain import feature_scores

        table = [part.cpu().numpy() for part in (self.starts, self.tags, self.weight)]
        scores = feature_scores(self.features(batch.frames), *table, len(self.present))
        marginals = sum_over_frames(scores, batch.frames.bounds, self.moves.cpu().numpy())[1]
        probabilities = torch.zeros(len(scores), self.classes)
        probabilities[:, self.present.cpu()] = torch.from_numpy(marginals)
        return probabilities.log()

    def phases(self) -> list[Phase]:
        return []
