"""Replays a function's kernels as one CUDA graph.

Launched one by one, small kernels take longer to start than to run, and after each launch the
thread waits for the GIL behind the readers and writers.
"""

import gc
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from functools import cache
from typing import NamedTuple, cast

import torch
from torch import Tensor

CALLS_BEFORE_CAPTURE = 3  # a shape must first show that it recurs
MOST_GRAPHS = 4

_CAPTURING = threading.Lock()


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Tensor | tuple[Tensor, ...]

    def replay(self, inputs: tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
        for kept, given in zip(self.inputs, inputs, strict=True):
            kept.copy_(given)
        with torch.cuda.device(inputs[0].device):
            self.graph.replay()
        if isinstance(self.outputs, Tensor):
            return self.outputs.clone()
        return tuple(output.clone() for output in self.outputs)


class Graphed[Outputs: Tensor | tuple[Tensor, ...]]:
    """`function` takes tensors and never waits for the GPU. On the CPU it is simply called."""

    def __init__(self, function: Callable[..., Outputs]) -> None:
        self._function = function
        self._calls: Counter[Hashable] = Counter()
        self._graphs: OrderedDict[Hashable, _Graph] = OrderedDict()

    def __call__(self, *inputs: Tensor) -> Outputs:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        # Tensors made in inference mode cannot be written outside it.
        key = torch.is_inference_mode_enabled(), *((item.shape, item.dtype) for item in inputs)
        if key in self._graphs:
            self._graphs.move_to_end(key)
            return cast(Outputs, self._graphs[key].replay(inputs))
        # Running first lets the libraries set up for this thread, which they cannot in a capture.
        outputs = self._function(*inputs)
        self._calls[key] += 1
        if self._calls[key] == CALLS_BEFORE_CAPTURE:
            # A shape whose graph does not fit goes on without one.
            with suppress(torch.OutOfMemoryError), torch.cuda.device(inputs[0].device):
                self._graphs[key] = self._capture(inputs)
                del self._calls[key]
            if len(self._graphs) > MOST_GRAPHS:
                self._graphs.popitem(last=False)
        return outputs

    def _capture(self, inputs: tuple[Tensor, ...]) -> _Graph:
        _make_room(inputs[0].device)
        graph, kept = torch.cuda.CUDAGraph(), [item.clone() for item in inputs]
        # Our graphs run one at a time and their outputs are copied, so they can share memory.
        pool = next((other.graph.pool() for other in self._graphs.values()), None)
        # `torch.cuda.graph` would wait for the device, and always empty torch's caches.
        with _CAPTURING, torch.cuda.stream(_side_stream(inputs[0].device)), ExitStack() as stack:
            if gc.isenabled():  # collecting another graph would break this capture
                gc.disable()
                stack.callback(gc.enable)
            graph.capture_begin(pool, capture_error_mode="thread_local")  # readers pin memory
            stack.callback(graph.capture_end)
            return _Graph(graph, kept, self._function(*kept))


def _make_room(device: torch.device) -> None:
    """A capture allocates all that a plain call did, and cannot take it from torch's cache."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if cached > torch.cuda.mem_get_info(device)[0]:
        torch.cuda.empty_cache()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
