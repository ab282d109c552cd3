"""A linear-chain CRF on sparse features. Feature f has the weights from `starts[f]` on, each for one of `tags`."""

import numpy as np

from compalign_ray.models.kernels.chain import sum_over_frame
from compalign_ray.models.kernels.compiling import compiled

_kernel = compiled(error_model="numpy")
_NEGLIGIBLE = 1e-4


@_kernel
def feature_scores(
    features: np.ndarray, starts: np.ndarray, tags: np.ndarray, weight: np.ndarray, size: int
) -> np.ndarray:
    """Add up the weights of each row's features, (rows, templates), into its scores, (rows, size)."""
    scores = np.zeros((len(features), size), np.float32)
    for row in range(len(features)):
        for feature in features[row]:
            for place in range(starts[feature], starts[feature + 1]):
                scores[row, tags[place]] += weight[place]
    return scores


@_kernel
def descend(
    frames: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    table: tuple[np.ndarray, np.ndarray, np.ndarray],
    squares: np.ndarray,
    rate: float,
    factors: np.ndarray,
) -> np.ndarray:
    """Take AdaGrad's step on the weights for each of some frames, and return the slope of their loss in the moves.

    `rows` are the frames' bounds, the features and the true tags. `table` is `starts`, `tags` and the weights.
    """
    bounds, features, labels = rows
    starts, tags, weight = table
    size = len(factors) - 1
    flows = np.zeros_like(factors)
    taken = np.zeros_like(factors)
    for frame in frames:
        first = bounds[frame]
        scores = feature_scores(features[first : bounds[frame + 1]], starts, tags, weight, size)
        slopes = np.empty_like(scores)
        sum_over_frame(scores, factors, slopes, flows)
        before = size
        for row in range(len(scores)):
            label = labels[first + row]
            taken[before, label] += 1
            before = label
            slopes[row, label] -= 1
            if slopes[row, label] > -_NEGLIGIBLE:
                continue
            for feature in features[first + row]:
                for place in range(starts[feature], starts[feature + 1]):
                    slope = slopes[row, tags[place]]
                    squares[place] += slope * slope
                    weight[place] -= rate * slope / np.sqrt(squares[place])
        taken[before, size] += 1
    return flows * factors - taken
