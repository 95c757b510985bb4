"""A CUDA graph on the CPU. It repeats the captured operations on the very same memory."""

from functools import partial

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from tests.emulator.placement import current, tensors_in, without_placement

# These read a value, have a shape that depends on values, or bring a constant from the host.
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "lift_fresh"}


def _storages(nested):
    return [tensor.untyped_storage() for tensor in tensors_in(nested)]


def _written(operation, arguments, options):
    declared = operation._schema.arguments
    values = dict(zip((item.name for item in declared), arguments, strict=False)) | options
    return [
        values.get(item.name)
        for item in declared
        # Batch norm does not declare that it updates its statistics.
        if (item.alias_info and item.alias_info.is_write) or item.name.startswith("running_")
    ]


def _repeat(operation, arguments, options, results):
    for old, new in zip(results, _storages(operation(*arguments, **options)), strict=True):
        old.copy_(new)


class Graph(TorchDispatchMode):
    """`names` gathers those of the captured operations."""

    def __init__(self, names):
        super().__init__()
        self.names = names

    def capture_begin(self, pool, capture_error_mode):
        self.steps, self._before = [], {}
        current.capture = self.__enter__()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.names.add(name := operation.overloadpacket.__name__)
        assert name not in WAITING, f"{operation} breaks a capture"
        with without_placement():
            options = options or {}
            written = _storages(_written(operation, arguments, options))
            self._before |= {item: item.clone() for item in written if item not in self._before}
            results = operation(*arguments, **options)
            if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
                fixed = tree_map_only(Tensor, Tensor.detach, (arguments, options))
                self.steps.append(partial(_repeat, operation, *fixed, _storages(results)))
            return results

    def capture_end(self):
        current.capture = self.__exit__(None, None, None)
        with without_placement():
            for storage, before in self._before.items():  # a real capture runs nothing
                storage.copy_(before)

    def replay(self):
        with without_placement(), torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for step in self.steps:
                step()

    def pool(self):
        return None


def launch(kernel, *arguments, **options):
    """For work that torch does not see."""
    with without_placement(), _disable_current_modes(), torch.autocast("cpu", enabled=False):
        if current.capture:
            current.capture.steps.append(partial(kernel, *arguments, **options))
        return kernel(*arguments, **options)
