"""Resizes pictures for the backbone, and maps back to the pictures."""

from collections.abc import Sequence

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


def crop(pictures: Sequence[Array], boxes: Array | None, side: int) -> Array:
    """Resizes a box of each (rows, columns, 3) picture of bytes to (images, side, side, 3).

    `boxes` is (images, 4): left, top, right and bottom, as fractions of the picture. Left beyond
    right mirrors the crop, and None takes each picture whole. The filter is Pillow's antialiased
    bilinear one.
    """
    with as_caller(pictures[0]) as restore:
        first = as_tensor(pictures[0], "a picture", "rows, columns, 3", [torch.uint8])
        if boxes is None:
            boxes = first.new_zeros((len(pictures), 4), dtype=torch.float32)
            boxes[:, 2:] = 1
        corners = as_tensor(boxes, "boxes", "images, 4", [torch.float32], first)
        if corners.shape != (len(pictures), 4) or side < 1:
            raise ValueError(f"cannot crop {len(pictures)} pictures by {corners.shape} to {side}")
        crops = corners.new_empty((len(pictures), side, side, 3), dtype=torch.uint8)
        checked = []
        for picture in pictures:
            pixels = as_tensor(picture, "a picture", "rows, columns, 3", [torch.uint8], corners)
            if pixels.shape[2] != 3 or not len(pixels):
                raise ValueError(f"a picture must be (rows, columns, 3), not {tuple(pixels.shape)}")
            checked.append(pixels)
        backend_for(corners).run("crop", checked, corners, crops)
        return restore(crops)


def paste(wholes: Array, crops: Array, boxes: Array, side: int, crop_weight: float) -> Array:
    """Blends the maps of `crop`'s results into those of the whole pictures.

    Both are (images, n, n); the result is (images, side, side).
    """
    with as_caller(wholes) as restore:
        below = as_tensor(wholes, "wholes", "images, n, n", [torch.float32])
        above = as_tensor(crops, "crops", "images, n, n", [torch.float32], below)
        corners = as_tensor(boxes, "boxes", "images, 4", [torch.float32], below)
        pasted = below.new_empty((len(below), side, side))
        backend_for(below).run("paste", below, above, corners, pasted, crop_weight)
        return restore(pasted)
