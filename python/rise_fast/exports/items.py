"""A mask as instances, and an instance as polygons."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rise_fast.errors import import_extra


@dataclass(frozen=True)
class Item:
    name: str
    """The picture's path below its folder."""
    source: str
    confidence: float
    instances: np.ndarray
    """(height, width): 0 outside, and each instance's number within it."""

    def regions(self) -> Iterator[np.ndarray]:
        return (self.instances == number for number in range(1, int(self.instances.max()) + 1))


def polygons(region: np.ndarray) -> list[np.ndarray]:
    """One (points, 2) polygon of x and y for each part, between the pixels inside and outside.

    No format of ours has holes, so each is joined to its part's outline by a cut of no width.
    """
    contourpy = import_extra("contourpy", "export")
    rows, columns = (np.flatnonzero(region.any(axis)) for axis in (1, 0))
    padded = np.pad(region[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    contours = contourpy.contour_generator(z=padded, fill_type="OuterOffset").filled(0.5, 2)
    origin = np.array([columns[0], rows[0]]) - 0.5
    return [
        join([_corners(ring[:-1]) for ring in np.split(points, offsets[1:-1])]) + origin
        for points, offsets in zip(*contours, strict=True)
    ]


def join(rings: list[np.ndarray]) -> np.ndarray:
    """One path that runs around all rings, there and back between their nearest points."""
    from scipy.spatial import KDTree

    path = rings[0]
    for ring in rings[1:]:
        distances, nearest = KDTree(path).query(ring)
        start = distances.argmin()
        fork = nearest[start]
        path = np.concatenate([path[: fork + 1], ring[start:], ring[: start + 1], path[fork:]])
    return path


def _corners(ring: np.ndarray) -> np.ndarray:
    arriving, leaving = ring - np.roll(ring, 1, 0), np.roll(ring, -1, 0) - ring
    return ring[arriving[:, 0] * leaving[:, 1] != arriving[:, 1] * leaving[:, 0]]
