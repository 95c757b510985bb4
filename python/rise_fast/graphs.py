"""Replays a function's kernels as one CUDA graph.

Launched one by one, small kernels take longer to start than to run, and after each launch the
thread waits for the GIL behind the readers and writers.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

Outputs = TypeVar("Outputs", bound=Tensor | tuple[Tensor, ...])

EAGER_CALLS = 2  # they let the libraries set up, and show that a shape recurs
MOST_GRAPHS = 4

_CAPTURING = threading.Lock()


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Any


class Graphed(Generic[Outputs]):
    """`function` takes tensors and never waits for the GPU. On the CPU it is simply called."""

    def __init__(self, function: Callable[..., Outputs]) -> None:
        self._function = function
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, _Graph] = {}

    def __call__(self, *inputs: Tensor) -> Outputs:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        # Tensors made in inference mode cannot be written outside it.
        key = torch.is_inference_mode_enabled(), *((item.shape, item.dtype) for item in inputs)
        self._calls[key] += 1
        if self._calls[key] <= EAGER_CALLS:
            return self._function(*inputs)
        with torch.cuda.device(inputs[0].device):
            ready = self._graphs.pop(key) if key in self._graphs else self._capture(inputs)
            self._graphs[key] = ready
            if len(self._graphs) > MOST_GRAPHS:
                least_recent = next(iter(self._graphs))
                del self._graphs[least_recent], self._calls[least_recent]
            for kept, given in zip(ready.inputs, inputs, strict=True):
                kept.copy_(given)
            ready.graph.replay()
        if isinstance(ready.outputs, Tensor):
            return cast(Outputs, ready.outputs.clone())
        return cast(Outputs, tuple(output.clone() for output in ready.outputs))

    def _capture(self, inputs: tuple[Tensor, ...]) -> _Graph:
        graph, kept = torch.cuda.CUDAGraph(), [item.clone() for item in inputs]
        # Our graphs run one at a time and their outputs are copied, so they can share memory.
        pool = next((other.graph.pool() for other in self._graphs.values()), None)
        # `torch.cuda.graph` would wait for the device, and empty torch's caches.
        with _CAPTURING, torch.cuda.stream(_side_stream(inputs[0].device)):
            graph.capture_begin(pool, capture_error_mode="thread_local")  # readers pin memory
            try:
                outputs = self._function(*kept)
            finally:
                graph.capture_end()
        return _Graph(graph, kept, outputs)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
