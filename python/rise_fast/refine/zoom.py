"""Chooses the box that the second backbone pass looks at."""

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast.refine.levels import stretch

OBJECT_ABOVE = 0.6
STRAY = 0.006  # of the mask's weight may lie beyond each side, so that specks do not widen the box
GROWTH, MARGIN_PATCHES = 1.05, 2
SMALLEST = 0.2  # of a side: a tighter crop loses the surroundings that make the object one
MOST_OBLONG = 2


def zoom_boxes(maps: Tensor, sizes: Tensor) -> Tensor:
    """Mirrored boxes for `ops.crop`, around the objects of (images, grid, grid) maps.

    `sizes` is (images, 2): each picture's width and height. The mirror makes the second pass a
    new opinion even where the box is the whole picture.
    """
    grid = maps.shape[1]
    blurred = functional.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)
    weights = (stretch(maps + blurred) - OBJECT_ABOVE).clamp_min(0) + 1e-9
    shares = torch.stack([weights.sum(1), weights.sum(2)], 1).cumsum(2)
    shares = shares / shares[..., -1:]
    first, end = (shares < STRAY).sum(2), (shares < 1 - STRAY).sum(2) + 1

    extents = (((end - first) * GROWTH + MARGIN_PATCHES) / grid).clamp_min(SMALLEST) * sizes
    extents = (torch.maximum(extents, extents.flip(1) / MOST_OBLONG) / sizes).clamp_max(1)
    starts = torch.minimum(((first + end) / grid - extents).clamp_min(0) / 2, 1 - extents)
    (left, top), (right, bottom) = starts.unbind(1), (starts + extents).unbind(1)
    return torch.stack([right, top, left, bottom], 1)


def seen_through(maps: Tensor, boxes: Tensor) -> Tensor:
    """The part of each whole-picture map that its crop shows."""
    steps = (torch.arange(maps.shape[1], device=maps.device) + 0.5) / maps.shape[1]
    across, down = (torch.lerp(boxes[:, i, None], boxes[:, i + 2, None], steps) for i in (0, 1))
    places = torch.stack(torch.broadcast_tensors(across[:, None], down[:, :, None]), -1)
    return functional.grid_sample(
        maps[:, None], 2 * places - 1, padding_mode="border", align_corners=False
    )[:, 0]
