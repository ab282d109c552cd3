"""`nb-linear`: a linear SVM on word 1-3-grams, each weighted as naive Bayes would (Wang and Manning 2012)."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse

from compalign_ray.models.batch import Batch
from compalign_ray.models.controls.ngrams import BigramLinear
from compalign_ray.models.controls.terms import distinct_trigrams


class NaiveBayesLinear(BigramLinear):
    """The paper fits each class on features of its own. Here all share them, which is the same for two classes.

    A text's features have unit length, so that one C suits long texts and short ones.
    """

    least_texts = 2
    word_terms = staticmethod(distinct_trigrams)

    def term_weights(self, counts: sparse.csr_matrix, batches: Sequence[Batch]) -> np.ndarray:
        """Return the size of each term's log-count ratio, for the class that it best tells from the rest."""
        labels = torch.cat([batch.labels for batch in batches]).cpu().numpy().repeat(2 if self.siamese else 1)
        # (classes, terms)
        inside = np.vstack([np.asarray(counts[labels == label].sum(0)) for label in np.unique(labels)])
        outside = inside.sum(0) - inside
        return np.abs(_log_shares(inside) - _log_shares(outside)).max(0)


def _log_shares(counts: np.ndarray) -> np.ndarray:
    """Return the log of each term's share of its row, with one added to every count."""
    smoothed = counts.astype(np.float64) + 1
    return np.log(smoothed / smoothed.sum(1, keepdims=True))
