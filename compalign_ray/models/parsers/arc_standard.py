"""The arc-standard moves, made in many sentences at once. A sentence of n words takes 2n of them."""

import numpy as np

from compalign_ray.models.trees.forest import NONE

SHIFT, LEFT, RIGHT = range(3)
NULL, ROOT = -2, -1
"""Among the features, in place of a token: there is none, or it is the root at the bottom of the stack."""
WORDS, LABELS = 18, 12
"""Features, as in Chen and Manning (2014, §3.1). The last 12 words are children, which also give their labels."""


def split_move(moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move 0 shifts, and moves 2r + 1 and 2r + 2 make a left and a right arc of relation r."""
    return np.where(moves == SHIFT, SHIFT, 2 - moves % 2), (moves - 1) // 2


class Configurations:
    """Tokens are numbered through all the sentences. Each array by token ends with places for NULL and ROOT."""

    def __init__(self, lengths: np.ndarray) -> None:
        self.lengths, self.ends = lengths, np.cumsum(lengths)
        self.buffer, self.top = self.ends - lengths, np.full(len(lengths), ROOT)
        # The stack is a chain of `below`, and lc1, lc2 are the leftmost and the second leftmost child.
        self.below, self.heads, self.lc1, self.lc2, self.rc1, self.rc2 = np.full((6, self.ends[-1] + 2), NULL)
        self.relations = np.full(self.ends[-1] + 2, NONE)

    def unfinished(self) -> np.ndarray:
        return np.flatnonzero((self.buffer < self.ends) | (self.top != ROOT))

    def features(self, rows: np.ndarray) -> np.ndarray:
        """(rows, WORDS + LABELS): tokens, and then relations."""
        s1 = self.top[rows]
        s2 = self.below[s1]
        words = [s1, s2, self.below[s2]]
        words += [np.where(token < self.ends[rows], token, NULL) for token in self.buffer[rows] + [[0], [1], [2]]]
        for s in (s1, s2):
            left, right = self.lc1[s], self.rc1[s]
            words += [left, right, self.lc2[s], self.rc2[s], self.lc1[left], self.rc1[right]]
        return np.stack([*words, *self.relations[words[-LABELS:]]], axis=1)

    def allowed(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 3). The root takes one dependent, and only at the end, so every parse is a tree."""
        second, waiting = self.below[self.top[rows]], self.buffer[rows] < self.ends[rows]
        return np.stack([waiting, second >= 0, (second >= 0) | ~waiting], axis=1)

    def make(self, rows: np.ndarray, moves: np.ndarray) -> None:
        kinds, relations = split_move(moves)
        s1 = self.top[rows]
        s2 = self.below[s1]
        shifting, left, right = (kinds == kind for kind in (SHIFT, LEFT, RIGHT))
        shifted = self.buffer[rows[shifting]]
        self.below[shifted], self.top[rows[shifting]] = s1[shifting], shifted
        self.buffer[rows[shifting]] += 1
        for chosen, head, child, first, second in (
            (left, s1[left], s2[left], self.lc1, self.lc2),
            (right, s2[right], s1[right], self.rc1, self.rc2),
        ):
            self.heads[child], self.relations[child] = head, relations[chosen]
            second[head], first[head] = first[head], child
        self.below[s1[left]], self.top[rows[right]] = self.below[s2[left]], s2[right]
        self.rc1[ROOT] = self.rc2[ROOT] = NULL  # all the sentences share that place

    def arcs(self) -> np.ndarray:
        """(tokens, 2): each one's head within its sentence, or NONE, and its relation."""
        heads, starts = self.heads[:NULL], np.repeat(self.ends - self.lengths, self.lengths)
        return np.stack([np.where(heads == ROOT, NONE, heads - starts), self.relations[:NULL]], axis=1)


def oracle(lengths: np.ndarray, heads: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """The moves that build projective trees, sentence by sentence: (2 · tokens, WORDS + LABELS + 1).

    Each row has the features and then the move. As in `heads`, tokens are numbered within their own sentence.
    """
    state, starts = Configurations(lengths), np.cumsum(lengths) - lengths
    heads = np.append(np.where(heads == NONE, ROOT, heads + np.repeat(starts, lengths)), [NULL, NULL])
    missing = np.bincount(heads[heads >= 0], minlength=len(heads))
    table = np.empty((2 * lengths.sum(), WORDS + LABELS + 1), np.int32)
    for step in range(2 * lengths.max()):
        rows = state.unfinished()
        features = state.features(rows)
        s1, s2 = features[:, :2].T
        left, right = (s2 >= 0) & (heads[s2] == s1), (s1 >= 0) & (heads[s1] == s2) & (missing[s1] == 0)
        children = np.where(left, s2, s1)[left | right]
        moves = LEFT * left + RIGHT * right
        moves[left | right] += 2 * relations[children]
        missing[heads[children]] -= 1
        features[:, :WORDS] -= starts[rows, None] * (features[:, :WORDS] >= 0)
        table[2 * starts[rows] + step] = np.column_stack([features, moves])
        state.make(rows, moves)
    return table


def lifted(heads: list[int]) -> list[int]:
    """A projective tree: the shortest arc over a word that is not under its head moves up, until none is left."""
    heads = list(heads)

    def crosses(child: int) -> bool:
        head = heads[child]
        for word in range(min(head, child) + 1, max(head, child)):
            while word not in (head, NONE):
                word = heads[word]
            if word != head:
                return True
        return False

    while bad := [child for child, head in enumerate(heads) if head != NONE and crosses(child)]:
        child = min(bad, key=lambda child: abs(heads[child] - child))
        heads[child] = heads[heads[child]]
    return heads
