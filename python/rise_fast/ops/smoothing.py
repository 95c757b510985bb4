"""Evens a map out: over patches that look alike, or over neighbouring pixels of like colour."""

import torch

from rise_fast import _native
from rise_fast.ops.arrays import Array, as_caller, as_tensor
from rise_fast.ops.backend import backend_for
from rise_fast.ops.products import gram, gram_chunks, padded_unit_rows


def diffuse(features: Array, maps: Array, temperature: float = 0.1) -> Array:
    """Averages each (rows, columns) map over its image, weighted by softmax(cosine / temperature).

    `features` is (images, rows, columns, width).
    """
    with as_caller(features) as restore:
        grids = as_tensor(features, "features", "images, rows, columns, width")
        values = as_tensor(maps, "maps", "images, rows, columns", [torch.float32], grids)
        if values.shape != grids.shape[:3]:
            raise ValueError(f"maps must be {tuple(grids.shape[:3])}, not {tuple(values.shape)}")
        if not temperature > 0:
            raise ValueError(f"the temperature must be positive, not {temperature}")
        backend = backend_for(grids)
        diffused = torch.empty_like(values)
        for part in gram_chunks(backend, grids):
            unit, _ = padded_unit_rows(backend, grids[part], backend.unit_format(grids))
            workspace = values.new_empty(len(unit), _native.diffuse_workspace(values[0].numel()))
            backend.run("diffuse", gram(unit), values[part], workspace, diffused[part], temperature)
        return restore(diffused)


def smooth(pictures: Array, maps: Array, rounds: int = 8) -> Array:
    """Moves the edges of (images, n, n) maps onto those of (images, side, side, 3) pictures.

    The result is (images, side / 2, side / 2).
    """
    with as_caller(maps) as restore:
        values = as_tensor(maps, "maps", "images, n, n", [torch.float32])
        pixels = as_tensor(pictures, "pictures", "images, side, side, 3", [torch.uint8], values)
        side, margin = pixels.shape[1] // 2, _native.SMOOTH_MARGIN
        if pixels.shape != (len(values), 2 * side, 2 * side, 3) or rounds < 0:
            raise ValueError(
                f"{len(values)} square pictures of even side are needed, not {tuple(pixels.shape)}"
            )
        stride = side + 2 * margin
        planes = values.new_empty((len(values), _native.SMOOTH_PLANES, stride, stride))
        plane = backend_for(values).run("smooth", pixels, values, planes, rounds)
        return restore(planes[:, plane, margin:-margin, margin:-margin].contiguous())
