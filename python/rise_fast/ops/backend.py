"""Finds the kernels for a tensor's device, and calls them."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from rise_fast import _native
from rise_fast.errors import RiseError

NO_CUDA_KERNELS = "this build has no CUDA kernels; reinstall rise-fast with nvcc on the PATH"


@dataclass(frozen=True)
class Backend:
    kernels: object
    has_half: bool
    chunk_bytes: int  # the most that one product may take
    gpu: int = -1  # for which `torch.cuda.device` does nothing

    def run(self, kernel: str, *arguments: Any) -> Any:
        with torch.cuda.device(self.gpu):
            return getattr(self.kernels, kernel)(*map(_lent, arguments))

    def unit_format(self, features: Tensor) -> torch.dtype:
        """Unit rows fit fp16, which resolves eight times finer than bf16."""
        return torch.float16 if self.has_half and features.dtype != torch.float32 else torch.float32


def _lent(argument: Any) -> Any:
    if isinstance(argument, list):
        return list(map(_lent, argument))
    return to_dlpack(argument) if isinstance(argument, Tensor) else argument


@cache
def cpu_features() -> frozenset[str]:
    """The processor's vector levels, and which of vnni, bf16 and amx it has."""
    return frozenset(_native.cpu_levels() + _native.cpu_features())


def cpu_level() -> str:
    return os.environ.get("RISE_FAST_CPU") or _native.cpu_levels()[-1]


def backend_for(tensor: Tensor) -> Backend:
    if tensor.is_cpu:
        kernels = _native.Cpu(cpu_level(), torch.get_num_threads())
        return Backend(kernels, has_half=False, chunk_bytes=24 << 20)
    if not tensor.is_cuda:
        raise ValueError(f"the kernels run on the CPU and on CUDA, not on {tensor.device}")
    if not _native.CUDA_ARCHITECTURES:
        raise RiseError(NO_CUDA_KERNELS)
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    return Backend(
        _native.Cuda(stream), has_half=True, chunk_bytes=1 << 30, gpu=tensor.device.index
    )
