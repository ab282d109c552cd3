"""From a split's arrays to batches: of texts, windows, pairs, trees or phrases."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from compalign_ray.arrays import ranges, runs
from compalign_ray.models.base import Model
from compalign_ray.models.batch import Batch, Texts
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.trees.forest import NONE
from compalign_ray.models.trees.levels import Levels
from compalign_ray.models.views import side_by_side
from compalign_ray.tasks.examples import LABEL_NAMES, UNLABELLED, Examples
from compalign_ray.tasks.items import Items, tokens_at
from compalign_ray.tasks.needs import reads_phrases, reads_unlabelled, structure_of
from compalign_ray.tasks.padding import SAMPLED_BATCHES, Padder
from compalign_ray.tasks.settings import BatchSettings, ClassSettings, PairSettings, WindowSettings
from compalign_ray.tasks.shape import Shape
from compalign_ray.tasks.task import Evaluation, Task

# A scoring batch is as large as memory allows, since its cost per token falls as more words repeat.
SCORING_TOKENS = 400_000
SCORING_TREE_TOKENS = 8_000
"""Trees get smaller batches, since a node may hold a whole matrix."""
SCORING_CONTEXT_TOKENS = 16_000
"""So do token views, since each token has a vector of its own."""
SCORING_ITEMS = 4096


class Batcher(Task):
    """The batches of any task. Each kind of task adds its targets and its way of scoring."""

    scoring_tokens = SCORING_TOKENS
    criterion = staticmethod(torch.nn.functional.cross_entropy)
    problem = "classes"
    """The name of the problem that a convex learner solves for this task."""

    def __init__(self, splits: Mapping[str, Examples], shape: Shape, recipe: Recipe, device: torch.device) -> None:
        self.shape = shape
        self.recipe = recipe
        self.device = device
        reads = {UNLABELLED: reads_unlabelled(recipe), LABEL_NAMES: recipe.entry.inputs.label_names}
        self.splits = {
            name: examples.only(recipe, structure_of(recipe))
            for name, examples in splits.items()
            if reads.get(name, True)
        }
        self.size = recipe.pick(BatchSettings).batch_size
        self.parts = 1
        self.model: Model | None = None
        self.windows = recipe.pick(WindowSettings)
        self.reads_trees = recipe.entry.trees is not None
        self.items = {name: Items.of(examples, **cutting(recipe)) for name, examples in self.splits.items()}
        if "train" in self.splits:
            for name in ("train", UNLABELLED, "dev"):  # which every epoch reads
                for view in self.splits[name].token_views.values() if name in self.splits else ():
                    view.keep_on(device)

    @abstractmethod
    def evaluate(self, split: str, outputs: Sequence[Any]) -> Evaluation: ...

    def attach(self, model: Model) -> None:
        """Meet the model whose outputs this task will score, before it is trained or used."""
        self.model = model

    def predictions(self, split: str, outputs: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return each example's probabilities and its prediction, if the task has one answer for an example."""
        raise NotImplementedError

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Return what the loss compares the outputs with."""
        return labels.astype(np.int64)

    def soft_targets(self, answers: np.ndarray) -> np.ndarray:
        """Return the targets that stand for another model's probabilities, as `predictions` gives them."""
        return answers.astype(np.float32)

    def scoring_runs(self, split: str) -> Iterator[slice]:
        most = SCORING_TREE_TOKENS if self.reads_trees else self.scoring_tokens
        if self.splits[split].token_views:
            most = min(most, SCORING_CONTEXT_TOKENS)
        return runs(np.maximum(self.items[split].lengths.sum(1), most // SCORING_ITEMS), max(most // self.parts, 1))

    def divide(self, parts: int) -> bool:
        if not 1 <= parts < 2 * min(self.size, len(self.items["train"].owners)):
            return False
        self.parts = parts
        return True

    def count(self, split: str) -> int:
        return len(self.splits[split].lengths)

    def steps(self, split: str) -> int:
        return -(-len(self.items[split].owners) // self.size)

    def batches(self, split: str, rng: np.random.Generator | None) -> Iterator[Batch]:
        if rng is None:
            return (self.on_device(self._batch(split, rows, phrases=False)) for rows in self.scoring_runs(split))
        return (self.on_device(whole) for (whole,) in self._shuffled(split, rng, parts=1))

    def batches_in_parts(self, split: str, rng: np.random.Generator) -> Iterator[list[Batch]]:
        return ([self.on_device(part) for part in parts] for parts in self._shuffled(split, rng, self.parts))

    def host_batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        return (whole for (whole,) in self._shuffled("train", rng, parts=1))

    def padder(self) -> Padder:
        rng = np.random.default_rng(0)
        epochs = (self.host_batches(rng) for _ in range(SAMPLED_BATCHES))
        samples = list(islice(chain.from_iterable(epochs), SAMPLED_BATCHES))
        lengths = [pieces.lengths for pieces in self.splits["train"].pieces.values()]
        if not lengths:
            lengths = [self.items["train"].lengths.ravel()]
            if UNLABELLED in self.items:
                lengths.append(np.append(lengths[0], self.items[UNLABELLED].lengths))
        return Padder(samples, lengths, texts_vary=reads_phrases(self.recipe))

    def train_texts(self) -> Texts:
        """Return all the training texts as one batch, for a model that is fitted to them as it is built."""
        places, lengths = self.items["train"].take(slice(None))
        return texts_at(self.splits["train"], places, lengths, self.device)

    def _shuffled(self, split: str, rng: np.random.Generator, parts: int) -> Iterator[list[Batch]]:
        weights = self.class_weights(split)
        order = rng.permutation(len(self.items[split].owners))
        for start in range(0, len(order), self.size):
            rows = order[start : start + self.size]
            drawn = self._draw_unlabelled(split, rows, rng)
            count = min(parts, len(rows))
            shares = [slice(part * len(rows) // count, (part + 1) * len(rows) // count) for part in range(count)]
            yield [self._training_batch(split, rows[share], drawn[share], weights) for share in shares]

    def _training_batch(self, split: str, rows: np.ndarray, drawn: np.ndarray, weights: torch.Tensor | None) -> Batch:
        batch = self._batch(split, rows, phrases=reads_phrases(self.recipe))
        return replace(
            batch,
            class_weights=weights,
            with_unlabelled=self._with_unlabelled(split, rows, drawn.ravel()) if drawn.size else None,
            weight=len(batch.labels) if weights is None else weights[batch.labels].sum().item(),
        )

    def on_device(self, batch: Batch) -> Batch:
        if self.device.type == "cpu":
            return batch
        return batch.on_device(() if self.model is None else self.model.derive(batch))

    def _draw_unlabelled(self, split: str, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw an unlabelled item for each text of `rows`: (rows, 1 or 2), or (rows, 0) if the task has none."""
        if UNLABELLED not in self.items:
            return np.zeros((len(rows), 0), np.int64)
        return rng.integers(len(self.items[UNLABELLED].owners), size=self.items[split].lengths[rows].shape)

    def _with_unlabelled(self, split: str, rows: np.ndarray, drawn: np.ndarray) -> Texts:
        """Return the texts of `rows`, and then the unlabelled ones that were drawn for them."""
        places, lengths = self.items[split].take(rows)
        spare_places, spare_lengths = self.items[UNLABELLED].take(drawn)
        labelled = self.splits[split]
        unlabelled = self.splits[UNLABELLED]
        tokens = np.append(tokens_at(labelled, places), tokens_at(unlabelled, spare_places))
        lengths = np.append(lengths, spare_lengths)
        if not labelled.token_views:
            return Texts.of(tokens, lengths, self.device)
        views = {name: view + unlabelled.token_views[name] for name, view in labelled.token_views.items()}
        return Texts.in_context(
            tokens, lengths, self.device, views, np.append(places, spare_places + len(labelled.tokens))
        )

    def class_weights(self, split: str) -> torch.Tensor | None:
        """Return the weight of each class in the loss, or None if all weigh the same."""
        if self.recipe.pick(ClassSettings).class_weights != "balanced":
            return None
        examples = self.splits[split]
        labels = examples.forest.labels if reads_phrases(self.recipe) else examples.labels[self.items[split].owners]
        counts = np.bincount(labels[labels != NONE], minlength=self.shape.classes)
        weights = counts.sum() / self.shape.classes / counts.clip(min=1)
        return torch.tensor(weights, dtype=torch.float32)

    def _batch(self, split: str, rows: np.ndarray | slice, *, phrases: bool) -> Batch:
        examples = self.splits[split]
        places, lengths = self.items[split].take(rows)
        owners = self.items[split].owners[rows]
        text_numbers = examples.texts_of(owners)
        labels = examples.labels[owners]
        trees = None
        if self.reads_trees or phrases:
            forest = examples.forest.take(text_numbers)
            nodes = None
            if phrases:
                nodes = np.flatnonzero(forest.labels != NONE)
                labels = forest.labels[nodes]
            if self.reads_trees:
                trees = Levels.of(forest, nodes)
            else:  # each labelled phrase becomes a text of its own
                lengths = forest.sizes[nodes]
                places = places[ranges(forest.offsets[nodes], lengths)]
        texts = texts_at(examples, places, lengths, self.device)
        texts = replace(texts, trees=trees, roles=None if examples.roles is None else examples.roles[places])
        return Batch(
            texts,
            torch.from_numpy(self.targets(labels)),
            text_vectors=_text_vectors(examples, text_numbers),
            criterion=self.criterion,
            raw=examples.raw.take(text_numbers) if examples.raw else (),
            pieces=[pieces.take(owners) for pieces in examples.pieces.values()],
            features=None if examples.features is None else torch.from_numpy(examples.features[owners]).float(),
        )


def cutting(recipe: Recipe) -> dict[str, Any]:
    """Return the parameters of a trial that `Items.of` takes."""
    windows = recipe.pick(WindowSettings)
    return vars(recipe.pick(PairSettings)) | {"window": windows.window, "window_step": windows.window_step}


def texts_at(examples: Examples, places: np.ndarray, lengths: np.ndarray, device: torch.device) -> Texts:
    """Return the tokens at some places of a split, as texts of the given lengths."""
    tokens = tokens_at(examples, places)
    if examples.token_views:
        return Texts.in_context(tokens, lengths, device, examples.token_views, places)
    return Texts.of(tokens, lengths, device)


def _text_vectors(examples: Examples, numbers: np.ndarray) -> torch.Tensor | None:
    return side_by_side([torch.from_numpy(matrix[numbers]) for matrix in examples.text_views.values()])
