"""Sums and maxima over all sequences of tags.

A matrix of moves is (tags + 1, tags + 1), from the row's tag to the column's. Its last row is the sentence's start, and
its last column the end. `factors` are the exponentials of the moves' scores, and 0 where a move is forbidden.
"""

import numpy as np

from compalign_ray.models.kernels.compiling import compiled

_kernel = compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
_LEAST = 1e-30


@_kernel
def sum_over_frame(scores: np.ndarray, factors: np.ndarray, marginals: np.ndarray, flows: np.ndarray) -> float:
    """Return log Z of one frame by the scaled forward-backward algorithm, and fill `marginals`, (rows, tags).

    `flows` grows by the slope of log Z in each factor, so `flows * factors` is the expected count of each move.
    """
    length, size = scores.shape
    emissions = np.empty((length, size))
    forward = np.zeros((length, size))
    scales = np.empty(length)
    log_z = 0.0
    for row in range(length):
        highest = scores[row].max()
        current = forward[row]
        for before in range(size if row else 1):
            weight = forward[row - 1, before] if row else 1.0
            onward = factors[before if row else size]
            for tag in range(size):
                current[tag] += weight * onward[tag]
        total = 0.0
        for tag in range(size):
            emissions[row, tag] = np.exp(np.float64(scores[row, tag] - highest))
            current[tag] *= emissions[row, tag]
            total += current[tag]
        for tag in range(size):
            current[tag] /= total
        scales[row] = total
        log_z += np.log(total) + highest

    ending = 0.0
    for tag in range(size):
        ending += forward[length - 1, tag] * factors[tag, size]
    backward = np.empty(size)
    arriving = np.empty(size)
    for tag in range(size):
        backward[tag] = factors[tag, size] / ending
        flows[tag, size] += forward[length - 1, tag] / ending
    for row in range(length - 1, -1, -1):
        for tag in range(size):
            marginals[row, tag] = forward[row, tag] * backward[tag]
            arriving[tag] = emissions[row, tag] * backward[tag] / scales[row]
        for before in range(size if row else 1):
            weight = forward[row - 1, before] if row else 1.0
            onward = factors[before if row else size]
            flow = flows[before if row else size]
            total = 0.0
            for tag in range(size):
                total += onward[tag] * arriving[tag]
            for tag in range(size):
                flow[tag] += weight * arriving[tag]
            backward[before] = total
    return log_z + np.log(ending)


def sum_over_frames(scores: np.ndarray, bounds: np.ndarray, moves: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the sum of the frames' log Z, each row's marginals, and the expected count of each move."""
    factors = np.exp(moves.astype(float))
    marginals = np.empty(scores.shape, scores.dtype)
    flows = np.zeros_like(factors)
    log_z = 0.0
    for start, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
        log_z += sum_over_frame(scores[start:stop], factors, marginals[start:stop], flows)
    return log_z, marginals, flows * factors


@_kernel
def likeliest_spans(probabilities: np.ndarray, outside_factor: float) -> np.ndarray:
    """Return the valid BIO sequence with the highest product of probabilities, where O's are times a factor.

    A tag that goes on with a span is never chosen where its probability is 0, as it is at each sentence's start.
    """
    length, size = probabilities.shape
    best_before = np.zeros(length + 1, np.int32)
    follows_inside = np.zeros((length, size // 2 + 1), np.bool_)
    # The best product that ends in each tag, as a share of the best of all.
    best = np.zeros(size)
    for row in range(length):
        best[0] = max(probabilities[row, 0], _LEAST) * outside_factor
        for inside in range(2, size, 2):
            follows_inside[row, inside // 2] = best[inside] > best[inside - 1]
            best[inside] = max(best[inside], best[inside - 1]) * probabilities[row, inside]
            best[inside - 1] = max(probabilities[row, inside - 1], _LEAST)
        leader = 0
        for tag in range(size):
            if best[tag] > best[leader]:
                leader = tag
        best_before[row + 1] = leader
        scale = 1 / best[leader]
        for tag in range(size):
            best[tag] *= scale

    tags = np.empty(length, np.int32)
    tag = int(best_before[length])
    for row in range(length - 1, -1, -1):
        tags[row] = tag
        if tag == 0 or tag % 2:
            tag = int(best_before[row])
        elif not follows_inside[row, tag // 2]:
            tag -= 1
    return tags
