"""Puts soft maps on a common scale, judged from each map alone, and says how clear-cut they are.

All maps are (images, rows, columns), and each level is (images, 1, 1).
"""

import torch
from torch import Tensor
from torch.nn import functional

LEVEL_SAMPLES = 4096  # of a map's values are enough to find its levels


def rescale(maps: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return ((maps - low) / (high - low).clamp_min(1e-6)).clamp(0, 1)


def peak(maps: Tensor) -> Tensor:
    return maps.amax((1, 2), keepdim=True)


def _sorted_sample(maps: Tensor) -> Tensor:
    step = max(1, round((maps[0].numel() / LEVEL_SAMPLES) ** 0.5))
    return maps[:, ::step, ::step].flatten(1).sort().values


def stretch(maps: Tensor) -> Tensor:
    """The lowest tenth becomes 0 and the peak 1."""
    values = _sorted_sample(maps)
    return rescale(maps, values[:, values.shape[1] // 10, None, None], peak(maps))


def two_levels(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The surroundings' level and the object's.

    They are the two means of the best split of the values. The object's is raised halfway to the
    peak, because the blur around a small object drags its mean down.
    """
    values = _sorted_sample(maps)
    below = torch.arange(1, values.shape[1], device=maps.device)
    above = values.shape[1] - below
    sums = values.cumsum(1)
    lows, highs = sums[:, :-1] / below, (sums[:, -1:] - sums[:, :-1]) / above
    best = ((highs - lows) ** 2 * below * above).argmax(1, keepdim=True)
    return lows.gather(1, best)[..., None], (highs.gather(1, best)[..., None] + peak(maps)) / 2


def relative_to_neighbours(maps: Tensor, radius: int, floor: float) -> Tensor:
    """Each value over the peak around it, so that one cut suits bold and faint parts alike."""
    size = 2 * radius + 1
    padded = functional.pad(maps, (radius,) * 4)
    return maps / padded.unfold(-2, size, 1).amax(-1).unfold(-1, size, 1).amax(-1).clamp_min(floor)


def stability(maps: Tensor, cut: float = 0.5, margin: float = 0.15) -> Tensor:
    """(images,): the IoU between a stricter and a looser mask. 0 where the mask is empty."""
    strict, loose = ((maps > cut + shift).sum((1, 2)) for shift in (margin, -margin))
    return strict / loose.clamp_min(1)
