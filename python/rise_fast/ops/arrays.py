"""Takes torch, CuPy and NumPy arrays in as tensors, and gives the same kind back."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

type Array = Any  # a torch tensor, a CuPy array or a NumPy array

FEATURE_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def _is_cupy(array: Array) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def as_tensor(
    array: Array,
    name: str,
    axes: str,
    dtypes: Collection[torch.dtype] = FEATURE_TYPES,
    beside: Tensor | None = None,
) -> Tensor:
    """`array` as a contiguous tensor with the given axes, on the device of `beside`."""
    if isinstance(array, Tensor):
        tensor = (array.detach() if array.requires_grad else array).contiguous()
    elif isinstance(array, np.ndarray):
        tensor = torch.from_dlpack(np.require(array, requirements=["C", "ALIGNED"]))
    elif _is_cupy(array):
        tensor = torch.from_dlpack(sys.modules["cupy"].ascontiguousarray(array))
    else:
        raise TypeError(f"{name} must be a torch, CuPy or NumPy array, not {type(array).__name__}")

    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}")
    if tensor.ndim != len(axes.split(",")) or 0 in tensor.shape[1:]:
        raise ValueError(f"{name} must have the shape ({axes}), not {tuple(tensor.shape)}")
    if beside is not None and tensor.device != beside.device:
        raise ValueError(f"{name} must be on {beside.device}, not on {tensor.device}")
    return tensor


@contextmanager
def as_caller(array: Array) -> Iterator[Callable[[Tensor], Array]]:
    """Works on the stream of `array`; yields the way back to its kind."""
    with ExitStack() as stack:
        device = array.device if isinstance(array, Tensor) else torch.device("cpu")
        restore: Callable[[Tensor], Array] = lambda tensor: tensor  # noqa: E731
        if _is_cupy(array):
            cupy = sys.modules["cupy"]
            stack.enter_context(array.device)
            device, restore = torch.device("cuda", array.device.id), cupy.from_dlpack
            pointer = cupy.cuda.get_current_stream().ptr
            stream = (
                torch.cuda.ExternalStream(pointer, device)
                if pointer
                else torch.cuda.default_stream(device)
            )
            stack.enter_context(torch.cuda.stream(stream))
        elif isinstance(array, np.ndarray):
            restore = Tensor.numpy
        if device.type in ("cpu", "cuda"):
            # The caller's autocast would change the format of our products.
            stack.enter_context(torch.autocast(device.type, enabled=False))
        yield restore
