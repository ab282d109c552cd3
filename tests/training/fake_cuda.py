"""Stand-ins for CUDA's graphs and streams, with which the code that captures steps runs on a CPU."""

from contextlib import nullcontext
from itertools import count
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from compalign_ray.training import cuda_graphs, trainer


def _aliases(tree):
    """Keep each tensor's memory and present layout, as a kernel's arguments do."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _address(tensor):
    return tensor.untyped_storage().data_ptr()


class Graph(TorchDispatchMode):
    """Records each operation with the memory and the Python numbers that it was given, and replays just those.

    As on a card, a capture changes no tensor and draws no number, its results hold nothing until a replay, and reading
    a value voids it.
    """

    under_way = None
    captured = 0
    replayed = 0

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def capture_begin(self, pool=None, capture_error_mode="global"):
        assert Graph.under_way is None
        assert capture_error_mode == "thread_local"
        Graph.under_way = self
        self.calls, self.overwritten, self.made = [], {}, {}
        self.voided = False
        self.memory = pool
        self.generator = torch.get_rng_state()
        self.__enter__()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.ops.aten._local_scalar_dense.default:
            self.voided = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        arguments = func._schema.arguments
        given = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
        written = [given.get(each.name) for each in arguments if each.alias_info and each.alias_info.is_write]
        for tensor in _tensors(written):
            if _address(tensor) not in self.overwritten:
                self.overwritten[_address(tensor)] = (tensor.untyped_storage(), tensor.untyped_storage().clone())
        inputs = _aliases((args, kwargs))
        result = func(*args, **kwargs)
        known = {_address(tensor) for tensor in _tensors((args, kwargs))}
        fresh = {
            place: tensor.detach() for place, tensor in enumerate(_tensors(result)) if _address(tensor) not in known
        }
        self.made |= {_address(tensor): tensor.untyped_storage() for tensor in fresh.values()}
        if fresh or (written and torch.Tag.inplace_view not in func.tags):
            self.calls.append((func, inputs, fresh, torch.is_grad_enabled()))
        return result

    def capture_end(self):
        self.__exit__(None, None, None)
        Graph.under_way = None
        torch.set_rng_state(self.generator)
        for storage, before in self.overwritten.values():
            storage.copy_(before)
        for storage in self.made.values():
            storage.fill_(255)
        if self.voided:
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
        Graph.captured += 1

    def replay(self):
        Graph.replayed += 1
        for func, (args, kwargs), fresh, grad_enabled in self.calls:
            with torch.set_grad_enabled(grad_enabled):
                results = _tensors(func(*_aliases(args), **kwargs))
            for place, tensor in fresh.items():
                tensor.copy_(results[place])

    def pool(self):
        return self.memory


def install(monkeypatch):
    """Make learners on a CPU capture their steps. Return the class of graphs, which counts captures and replays."""
    stream = SimpleNamespace(wait_stream=lambda _: None)
    pools = count(1)
    fakes = {
        "CUDAGraph": Graph,
        "graph_pool_handle": lambda: (0, next(pools)),
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "current_device": lambda: 0,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda _: None,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    for name in ("_cuda_clearCublasWorkspaces", "_cuda_endAllocateToPool"):
        monkeypatch.setattr(torch._C, name, lambda *_: None, raising=False)
    monkeypatch.setattr(cuda_graphs, "_capture_stream", lambda: stream)
    monkeypatch.setattr(cuda_graphs, "_broken", [])
    monkeypatch.setattr(trainer, "DEVICE_TYPES", {"cpu"})
    Graph.captured = Graph.replayed = 0
    return Graph
