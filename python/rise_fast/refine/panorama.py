"""Folds a panorama into stacked strips, because squeezed into a square its objects are slivers."""

import numpy as np

LEAST_ASPECT = 2.6
OVERLAP = 0.06  # of a strip's length, so that the cuts leave no seam in a mask


def strips_of(shape: tuple[int, ...]) -> list[slice]:
    """Equal spans along the longer side, which stack to about a square. None for most pictures."""
    short, long = sorted(shape[:2])
    if long < LEAST_ASPECT * short:
        return []
    count = round((long / short) ** 0.5)
    length = min(long, int(long / count * (1 + OVERLAP)) + 1)
    starts = np.linspace(0, long - length, count).round().astype(int)
    return [slice(start, start + length) for start in starts]


def fold(picture: np.ndarray) -> np.ndarray:
    strips = strips_of(picture.shape)
    if picture.shape[0] < picture.shape[1]:
        return np.vstack([picture[:, strip] for strip in strips] or [picture])
    return np.hstack([picture[strip] for strip in strips] or [picture])


def folded_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    rows, columns = fold(np.empty((*shape[:2], 0))).shape[:2]
    return rows, columns


def unfold(folded: np.ndarray, out: np.ndarray) -> None:
    """Lays a map of the folded picture out over the zeros of `out`. Overlaps take the greater."""
    strips = strips_of(out.shape) or [slice(None)]
    if out.shape[0] >= out.shape[1]:
        folded, out = folded.T, out.T
    for strip, part in zip(strips, np.vsplit(folded, len(strips)), strict=True):
        np.maximum(out[:, strip], part, out=out[:, strip])
