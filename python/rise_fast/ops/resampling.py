"""Brings a map to an image's own size."""

import torch

from rise_fast.ops.arrays import Array, as_caller, as_tensor
from rise_fast.ops.backend import backend_for


def upsample(
    soft_map: Array,
    size: tuple[int, int],
    threshold: float | None = None,
    align_corners: bool = False,
) -> Array:
    """Samples a (rows, columns) map bilinearly at `size`, which is (height, width).

    With a `threshold` the result is the mask of the values above it, and the large map is never
    stored.
    """
    with as_caller(soft_map) as restore:
        source = as_tensor(soft_map, "soft_map", "rows, columns", [torch.float32])
        if len(size) != 2 or min(*size, *source.shape) < 1:
            raise ValueError(f"cannot resample a map of {tuple(source.shape)} to {size}")
        result = source.new_empty(size, dtype=torch.float32 if threshold is None else torch.bool)
        backend_for(source).run("upsample", source, result, align_corners, threshold or 0.0)
        return restore(result)
