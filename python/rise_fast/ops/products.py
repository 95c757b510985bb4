"""The plain matrix products, which torch does, and the unit rows that go into them."""

import torch
from torch import Tensor

from rise_fast import _native
from rise_fast.ops.backend import Backend


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, for a matrix `right`."""
    on_onednn = left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    if on_onednn and left.numel() and not torch.compiler.is_exporting():
        # `linear` goes to MKL, which runs at half of oneDNN's speed on AMD processors.
        return torch.ops.mkldnn._linear_pointwise(left, right.contiguous(), bias, "none", [], "")
    return torch.nn.functional.linear(left, right, bias)


def gram(batch: Tensor) -> Tensor:
    """Each matrix of a batch times its own transpose."""
    if not batch.is_cpu:
        return batch @ batch.mT
    result = batch.new_empty((len(batch), batch.shape[1], batch.shape[1]))
    for matrix, out in zip(batch, result, strict=True):
        out.copy_(product(matrix, matrix))
    return result


def gram_chunks(backend: Backend, grids: Tensor) -> list[slice]:
    """Runs of images whose affinities fit in bounded memory, with one at least for each thread."""
    each = grids[..., 0].shape[1:].numel() ** 2 * backend.unit_format(grids).itemsize
    step = max(backend.chunk_bytes // each, min(torch.get_num_threads(), (1 << 30) // each), 1)
    return [slice(first, first + step) for first in range(0, len(grids), step)]


def padded_unit_rows(backend: Backend, grids: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The patches of (images, rows, columns, width) at unit length, and their lengths.

    Both patches and width are padded for aligned loads: the patches with NaN, the width with zero.
    """
    images, rows, columns, width = grids.shape
    slots = _native.padded(rows * columns)
    unit = grids.new_empty((images, slots, _native.padded(width)), dtype=dtype)
    lengths = grids.new_empty((images, slots), dtype=torch.float32)
    backend.run("unit_rows", grids[:, None], unit.flatten(0, 1), lengths, slots, 0)
    return unit, lengths
