"""The plain matrix products, which torch does, and the unit rows that go into them."""

from collections.abc import Callable

import torch
from torch import Tensor

from rise_fast import _native
from rise_fast.ops.backend import Backend, cpu_features


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, for a matrix `right`."""
    # `linear` goes to MKL, which is the faster with AVX2 but leaves AVX-512 unused on AMD's chips.
    prefers_onednn = "avx512" in cpu_features() and torch.backends.mkldnn.is_available()
    on_onednn = prefers_onednn and left.is_cpu and left.dtype == torch.float32
    if on_onednn and left.numel() and not torch.compiler.is_exporting():
        return torch.ops.mkldnn._linear_pointwise(left, right.contiguous(), bias, "none", [], "")
    return torch.nn.functional.linear(left, right, bias)


def byte_product(weight: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """Rounds `weight` by rows. Gives its exact product with int8 rows, and each row's scale."""
    has_vnni, largest = "vnni" in cpu_features(), weight.abs().amax(1)
    if not has_vnni:  # two neighbouring products are then added in 16 bits, and must fit
        largest = largest.maximum((weight[:, 1:] + weight[:, :-1]).abs_().amax(1))
    scales = largest.clamp_min(1e-30) / 127
    rounded = (weight / scales[:, None]).round().to(torch.int8)
    if has_vnni:
        return lambda rows: torch._int_mm(rows, rounded.T), scales
    packed = torch.ops.onednn.qlinear_prepack(rounded, None)
    unscaled = torch.ones_like(scales), torch.zeros_like(scales, dtype=torch.int64)

    def multiply(rows: Tensor) -> Tensor:
        unsigned = rows.view(torch.uint8) ^ 128
        return torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, packed, *unscaled, None, 1.0, 0, torch.float32, "none", [], ""
        )

    return multiply, scales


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
