"""Two pretended H100s, so that the Python that only a GPU reaches runs anywhere.

The CPU's kernels and torch do the arithmetic. This says nothing about CUDA code or speed.
"""

import threading
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch._dynamo  # on import it would keep the stand-ins below
from torch import Tensor

from rise_fast import _native, devices, graphs
from rise_fast.backbone import fused
from rise_fast.ops import backend, transformer
from tests.emulator.placement import Placement, current, place_of, resolved, tensors_in
from tests.emulator.replay import Graph, launch
from tests.helpers import plain_attention, plain_product, plain_to_fp8


@contextmanager
def _making_current(**values):
    before = {name: getattr(current, name) for name in values}
    vars(current).update(values)
    try:
        yield
    finally:
        vars(current).update(before)


class _Device:
    def __init__(self, device):
        index = device if isinstance(device, int) else resolved(device).index
        self._scope = _making_current(index=current.index if index < 0 else index)

    def __enter__(self):
        self._scope.__enter__()

    def __exit__(self, *exception):
        self._scope.__exit__(*exception)


class _Event:
    def __init__(self, enable_timing=False):
        self.query, self.synchronize, self.elapsed_time = lambda: True, lambda: None, lambda _: 0


class _Stream:
    cuda_stream = 0

    def __init__(self, device, name="side"):
        self.index, self.stream = resolved(device).index, name

    def record_event(self, event=None):
        return event or _Event()


def _kernel(name, *arguments):
    if name == "to_fp8":
        rows, out, factor, eps = arguments
        return out.copy_(plain_to_fp8(rows, factor, eps))
    if name == "attention_to_fp8":
        qkv, out, factor = arguments
        return out.copy_(factor * plain_attention(qkv).reshape(out.shape))
    halves = {item: item.float() for item in tensors_in(arguments) if item.dtype == torch.half}
    widened = (halves.get(item, item) if isinstance(item, Tensor) else item for item in arguments)
    result = backend.backend_for(torch.empty(0)).run(name, *widened)
    for half, wide in halves.items():
        half.data.copy_(wide)
    return result


class _Kernels:
    def __init__(self, stream):
        pass

    def __getattr__(self, name):
        def checked(*arguments):
            places = set(map(place_of, tensors_in(arguments)))
            assert places == {resolved("cuda")}, f"{name} would run on another device than its data"
            return launch(_kernel, name, *arguments)

        return checked


@contextmanager
def pretended():
    """Yields the `streams` given work, the operations `captured`, and bytes `free` and `cached`."""
    state = SimpleNamespace(streams=set(), captured=set(), free=2_000_000_000, cached=0)
    autocast, generator, run_thread = torch.autocast, torch.Generator, threading.Thread.run
    group = torch.optim.Optimizer._group_tensors_by_device_and_dtype
    to_dlpack = backend.to_dlpack

    def empty_cache():
        state.free, state.cached = state.free + state.cached, 0

    def run_placed(thread):
        with Placement(state.streams):
            run_thread(thread)

    def grouped(lists):
        return {(lists[0][0].device, key[1]): value for key, value in group(lists).items()}

    stand_ins = {
        torch.cuda: {
            "CUDAGraph": partial(Graph, state.captured),
            "Event": _Event,
            "Stream": _Stream,
            "current_device": lambda: current.index,
            "current_stream": lambda device: _Stream(device, current.stream),
            "device": _Device,
            "empty_cache": empty_cache,
            "get_device_capability": lambda _: (9, 0),
            "get_device_name": lambda _: "a pretended H100",
            "mem_get_info": lambda _: (state.free, None),
            "memory_allocated": lambda _: 0,
            "memory_reserved": lambda _: state.cached,
            "set_stream": lambda stream: vars(current).update(vars(stream)),
            "stream": lambda stream: _making_current(**vars(stream)),
        },
        torch: {
            "Generator": lambda device=None: generator(),
            "autocast": lambda _, *arguments, **options: autocast("cpu", *arguments, **options),
        },
        torch.optim.Optimizer: {"_group_tensors_by_device_and_dtype": staticmethod(grouped)},
        threading.Thread: {"run": run_placed},
        _native: {"Cuda": _Kernels, "CUDA_ARCHITECTURES": "90"},
        backend: {"to_dlpack": lambda item: item if item.is_cuda else to_dlpack(item)},
        devices: {"cuda_obstacle": lambda index=0: None},
        fused: {"fused_product": partial(launch, plain_product)},
        graphs: {"_side_stream": _Stream},
        transformer: {"is_hopper": transformer.is_hopper.__wrapped__},
    }
    with pytest.MonkeyPatch.context() as patch, Placement(state.streams):
        for owner, values in stand_ins.items():
            for name, value in values.items():
                patch.setattr(owner, name, value, raising=owner is not _native)
        yield state
