"""Replays small batches as CUDA graphs, where launching the kernels takes longer than they run."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

LARGEST_BATCH = 8
EAGER_CALLS = 3  # a capture costs about three calls, so a size must first show that it recurs


class Graphed:
    def __init__(self, network: Callable[[Tensor], Tensor]) -> None:
        self._network = network
        self._calls: Counter[int] = Counter()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        # The graphs never run at once and their outputs are copied, so they can share memory.
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, pixels: Tensor) -> Tensor:
        size = len(pixels)
        self._calls[size] += 1
        if size > LARGEST_BATCH or self._calls[size] <= EAGER_CALLS:
            return self._network(pixels)
        with torch.cuda.device(pixels.device):
            if size not in self._graphs:
                self._graphs[size] = self._capture(pixels.clone())
            graph, inputs, outputs = self._graphs[size]
            inputs.copy_(pixels)
            graph.replay()
        return outputs.clone()

    def _capture(self, inputs: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        graph = torch.cuda.CUDAGraph()
        # Reader threads go on pinning memory meanwhile.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            outputs = self._network(inputs)
        return graph, inputs, outputs
