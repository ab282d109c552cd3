"""A PCFG's k best trees, drawn lazily from its chart (Huang and Chiang 2005, algorithm 3)."""

import heapq
from collections.abc import Sequence

import numpy as np

from compalign_ray.models.parsers.candidates import HEIGHT, Candidates
from compalign_ray.models.parsers.grammar import GLUE, Grammar
from compalign_ray.models.trees.forest import NONE

Item = tuple[int, int, int]
"""Start, end and symbol."""
Derivation = tuple[float, int, int, int, int]
"""Its cost (−log p), its rule, where the children meet, and the rank of each child's own derivation."""


def propose(grammar: Grammar, sentences: Sequence[np.ndarray], k: int) -> Candidates:
    """Each sentence is given by its tags."""
    from compalign_ray.models.kernels.chart import viterbi

    by_parent = [np.flatnonzero(grammar.rules[:, 0] == symbol) for symbol in range(len(grammar.tags))]
    rules, nodes, trees = list(zip(grammar.rules.tolist(), grammar.pairs.tolist(), strict=True)), [], []
    for tags in sentences:
        words = (tags[:, None] == grammar.tags) | (np.arange(len(grammar.tags)) == GLUE)
        forest = _Derivations(grammar, rules, by_parent, viterbi(words, grammar.rules, grammar.log_p), k)
        best = forest.best_trees()
        trees.append(best + best[-1:] * (k - len(best)))
        nodes.append(np.array(forest.nodes, np.int32))
    roots, log_p = np.array(trees).transpose(2, 0, 1)
    return Candidates(np.concatenate(nodes), roots.astype(np.int32), log_p.astype(np.float32))


class _Derivations:
    def __init__(
        self,
        grammar: Grammar,
        rules: list[tuple[list[int], int]],
        by_parent: list[np.ndarray],
        chart: np.ndarray,
        k: int,
    ) -> None:
        self.grammar, self.rules, self.by_parent, self.chart, self.k = grammar, rules, by_parent, chart, k
        self.found: dict[Item, list[Derivation]] = {}
        self.waiting: dict[Item, list[Derivation]] = {}
        self.nodes: list[tuple[int, ...]] = []
        self.numbers: dict[tuple[Item, int], int] = {}

    def best_trees(self) -> list[tuple[int, float]]:
        """The root and the log probability of each."""
        length, trees = len(self.chart) - 1, list[tuple[int, float]]()
        costs = -(self.chart[0, length] + self.grammar.root_log_p)
        waiting = sorted((float(costs[symbol]), symbol, 0) for symbol in np.flatnonzero(costs < np.inf).tolist())
        while waiting and len(trees) < self.k:
            cost, symbol, rank = heapq.heappop(waiting)
            trees.append((self._node((0, length, symbol), rank), -cost))
            if (more := self._step((0, length, symbol), rank)) is not None:
                heapq.heappush(waiting, (cost + more, symbol, rank + 1))
        return trees

    def _children(self, item: Item, rule: int, middle: int) -> tuple[Item, Item]:
        _, left, right = self.rules[rule][0]
        return (item[0], middle, left), (middle, item[1], right)

    def _derivations(self, item: Item) -> list[Derivation]:
        """Those found so far, the best first. At the first call, every rule and middle offers its own best."""
        if item not in self.found:
            start, end, symbol = item
            parent_rules, inside = self.by_parent[symbol], slice(start + 1, end)
            _, left, right = self.grammar.rules[parent_rules].T
            costs = -(
                self.chart[start, inside, left].T + self.chart[inside, end, right] + self.grammar.log_p[parent_rules]
            ).ravel()
            best = np.flatnonzero(costs < np.inf)
            best = best[np.argsort(costs[best], kind="stable")[: self.k]]
            columns = (
                costs[best],
                parent_rules[best % len(parent_rules)],
                start + 1 + best // len(parent_rules),
                0 * best,
                0 * best,
            )
            first, *self.waiting[item] = zip(*(column.tolist() for column in columns), strict=True)
            self.found[item] = [first]
        return self.found[item]

    def _step(self, item: Item, rank: int) -> float | None:
        """How much more the item's next derivation costs than that of `rank`. None if there is no other."""
        if item[1] - item[0] == 1:
            return None
        found, waiting = self._derivations(item), self.waiting.get(item)
        if rank + 1 == len(found) and waiting is not None:
            cost, rule, middle, a, b = found[rank]
            left, right = self._children(item, rule, middle)
            # Each pair of ranks is reached in one way only.
            if b == 0 and (more := self._step(left, a)) is not None:
                heapq.heappush(waiting, (cost + more, rule, middle, a + 1, b))
            if (more := self._step(right, b)) is not None:
                heapq.heappush(waiting, (cost + more, rule, middle, a, b + 1))
            if waiting:
                found.append(heapq.heappop(waiting))
            else:
                del self.waiting[item]
        return found[rank + 1][0] - found[rank][0] if rank + 1 < len(found) else None

    def _node(self, item: Item, rank: int) -> int:
        if (item, rank) not in self.numbers:
            start, end, symbol = item
            children, pair, height = [NONE, NONE], 0, 0
            if end - start > 1:
                _, rule, middle, a, b = self._derivations(item)[rank]
                left, right = self._children(item, rule, middle)
                children, pair = [self._node(left, a), self._node(right, b)], self.rules[rule][1]
                height = 1 + max(self.nodes[children[0]][HEIGHT], self.nodes[children[1]][HEIGHT])
            self.numbers[item, rank] = len(self.nodes)
            self.nodes.append((*children, start, end, self.grammar.chains[symbol], pair, height))
        return self.numbers[item, rank]
