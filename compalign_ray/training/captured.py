"""A trial's step as one CUDA graph for each shape of batch, used only once it has agreed with the eager step."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from compalign_ray.models.base import Model
from compalign_ray.models.batch import Batch
from compalign_ray.models.transfer import StaticInputs
from compalign_ray.tasks.padding import Arrays
from compalign_ray.tasks.task import Task
from compalign_ray.training import cuda_graphs
from compalign_ray.training.lane import Work, until_idle
from compalign_ray.training.screening import NotCapturable, operations_of
from compalign_ray.training.update import Measures, Update

DEVICE_TYPES = {"cuda"}
"""Where steps are captured."""
PADDING_TOLERANCE = 0.05
"""Padded and packed batches take other kernels, perhaps in bfloat16. Their outputs may differ by this share."""
REPLAY_TOLERANCE = 0.01
"""A replay takes the eager step's kernels, some of which add in no fixed order."""
TRIAL_RATES = (1e-4, 2e-4)
"""The learning rates of the steps that are taken back. They differ, so that a frozen rate shows."""

Step = Callable[[float], Measures]
"""Takes the step on one batch at a learning rate. It does not wait for the device."""


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    inputs: StaticInputs
    names: list[str]
    values: Tensor
    """The measures of those names, after a replay."""

    def replay(self) -> Measures:
        self.graph.replay()
        return dict(zip(self.names, self.values.clone().unbind(), strict=True))


class CapturedSteps:
    """Neither warming up nor capturing changes the weights or the generators, so no number depends on their time."""

    def __init__(self, model: Model, task: Task, update: Update, notes: list[str]) -> None:
        self.model = model
        self.task = task
        self.padder = task.padder()
        self.update = update
        self.notes = notes
        self.graphs: dict[int, _Graph | None] = {}
        """By the shape's time. It is None for a shape whose batches run eagerly."""

    def start(self) -> Work[None]:
        """Capture the largest shape, whose memory the others reuse. If that fails a check, give up every shape."""
        largest = self.padder.times[0]
        self.graphs = dict.fromkeys(self.padder.times)
        if not self.padder.samples:  # Its batches are so large that launching their kernels costs little.
            return
        with self._noting_failure():
            yield from self._check_padding(largest)
            self.graphs = {largest: (yield from self._capture_and_compare(largest))}

    def step_for(self, batch: Batch) -> Step | None:
        """Return the step on a batch that is still on the host, or None if no graph takes it."""
        time = self.padder.time_for(batch)
        if time is None:
            return None
        if time not in self.graphs:
            graph = None
            with self._noting_failure():
                inputs = StaticInputs(self._arrays(batch, time, TRIAL_RATES[0]), self.task.device)
                self._warm_up(inputs)
                graph = self._capture(inputs)
            self.graphs[time] = graph
        graph = self.graphs[time]
        return None if graph is None else partial(self._replay, graph, batch, time)

    def _replay(self, graph: _Graph, batch: Batch, time: int, lr: float) -> Measures:
        graph.inputs.load(self._arrays(batch, time, lr))
        return graph.replay()

    def _arrays(self, batch: Batch, time: int, lr: float) -> Arrays:
        return self.padder.arrays(batch, time) | {"rates": np.array(self.update.rates(lr), np.float32)}

    def _step(self, inputs: StaticInputs) -> Measures:
        """Take the padded step. This is what a graph holds."""
        try:
            return self.update([self.padder.batch(inputs.tensors)], inputs.tensors["rates"].unbind())
        finally:
            self.model.zero_grad()  # A step that fails leaves some of its gradients behind.

    def _warm_up(self, inputs: StaticInputs) -> None:
        """Load the kernels of a shape, which cannot be done during a capture."""
        with self._taken_back(), cuda_graphs.waits_refused():
            self._step(inputs)

    def _capture(self, inputs: StaticInputs) -> _Graph:
        names: list[str] = []

        def work() -> Tensor:
            measures = self._step(inputs)
            names[:] = measures
            return torch.stack(list(measures.values()))

        sibling = next((other.graph for other in self.graphs.values() if other), None)
        graph, values = cuda_graphs.capture(work, sibling, self.task.device)
        return _Graph(graph, inputs, names, values)

    def _check_padding(self, time: int) -> Work[None]:
        """Compare the model's outputs for a padded batch with those for the same batch packed."""
        batch = self.padder.samples[0]
        inputs = StaticInputs(self.padder.arrays(batch, time), self.task.device)
        self.model.eval()
        try:
            with torch.no_grad(), self._generators_restored():
                packed = self.model.predict(self.task.on_device(batch))
                with cuda_graphs.on_capture_stream():
                    padded = self.model.predict(self.padder.batch(inputs.tensors))[: len(packed)]
        finally:
            self.model.train()
        yield from until_idle(self.task.device)
        if not _agree(packed, padded, PADDING_TOLERANCE):
            raise NotCapturable("its outputs change when a batch is padded further")

    def _capture_and_compare(self, time: int) -> Work[_Graph]:
        """Capture the step on one batch, and compare a replay with the eager step on another."""
        first = self._arrays(self.padder.samples[0], time, TRIAL_RATES[0])
        second = self._arrays(self.padder.samples[-1], time, TRIAL_RATES[1])
        inputs = StaticInputs(first, self.task.device)
        step = partial(self._step, inputs)
        operations = []
        for arrays in (first, second):
            inputs.load(arrays)
            with self._taken_back():
                operations.append(operations_of(step, self.task.device))
        if operations[0] != operations[1]:
            raise NotCapturable("its operations differ between two batches of one shape")
        with self._taken_back() as before, cuda_graphs.waits_refused():
            eager = self._effects(step(), before)
        inputs.load(first)
        graph = self._capture(inputs)
        inputs.load(second)
        with self._taken_back() as before:
            replayed = self._effects(graph.replay(), before)
        yield from until_idle(self.task.device)
        for name, expected in eager.items():
            if not _agree(expected, replayed[name], REPLAY_TOLERANCE):
                raise NotCapturable(f"a replay and the eager step differ in their {name}")
        return graph

    def _state(self) -> dict[str, list[Tensor]]:
        """Return all the tensors that a step changes, by their kind."""
        trained = [value.detach() for value in self.model.parameters() if value.requires_grad]
        state = defaultdict(list, weights=[*trained, *self.model.buffers()])
        for name, value in self.update.state().items():
            state[f"optimizer's {name.rpartition('/')[2]}"].append(value)
        return state

    def _effects(self, measures: Measures, before: dict[str, list[Tensor]]) -> dict[str, Tensor]:
        """Return a step's losses, and how far it has moved each tensor of the state."""
        effects = {"losses": torch.stack([value for name, value in measures.items() if name.startswith("loss/")])}
        for kind, tensors in self._state().items():
            pairs = zip(tensors, before[kind], strict=True)
            effects[kind] = torch.stack([torch.dist(new.float(), old.float()) for new, old in pairs])
        return effects

    @contextmanager
    def _taken_back(self) -> Iterator[dict[str, list[Tensor]]]:
        """Run a block on the stream that captures, and then restore the state, of which the block is given a copy."""
        with cuda_graphs.on_capture_stream(), self._generators_restored():
            before = {kind: [value.clone() for value in tensors] for kind, tensors in self._state().items()}
            try:
                yield before
            finally:
                for kind, tensors in self._state().items():
                    torch._foreach_copy_(tensors, before[kind])

    def _generators_restored(self) -> AbstractContextManager[object]:
        return torch.random.fork_rng([torch.cuda.current_device()] if self.task.device.type == "cuda" else [])

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Turn an error into a note. If it is the model's own, the eager step will raise it again."""
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            if not isinstance(error, NotCapturable):
                reason = f"capturing it raised {type(error).__name__}: {reason}"
            self.notes.append(f"A model's step runs eagerly, which is slower than as a CUDA graph, because {reason}.")


def _agree(expected: Tensor, actual: Tensor, tolerance: float) -> bool:
    """Say whether two tensors differ by at most a share of the first one's norm, and are finite in the same places."""
    expected, actual = expected.cpu().double(), actual.cpu().double()
    finite = expected.isfinite()
    close = torch.dist(expected[finite], actual[finite]) <= tolerance * expected[finite].norm()
    return bool(close) and torch.equal(finite, actual.isfinite())
