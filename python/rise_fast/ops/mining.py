"""Stage 1 of RISE: split each image in two, and pick a prototype from each side."""

from math import prod
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from rise_fast import _native
from rise_fast.ops.arrays import Array, as_caller, as_tensor
from rise_fast.ops.backend import backend_for
from rise_fast.ops.products import gram, gram_chunks, padded_unit_rows

Rule = Literal["boundary", "argmin", "mean"]
TOLERANCE = 1e-5


class Mined(NamedTuple):
    """What `mine` found. An image that gave no prototypes has NaN in place of each."""

    mask: Array
    """(images, rows, columns), true on the foreground."""
    foreground: Array
    """(images, width), at unit length."""
    background: Array
    places: Array
    """(images, 2): which patches those two are, counted in row order; -1 for none."""
    similarity: Array
    """(images,): the cosine between the two sides' mean features. Lower is a cleaner split."""
    crossing: Array
    """(images, rows, columns): each patch's cosine to the other side's mean."""
    embedding: Array
    """(images, rows, columns): the numbers that were clustered, higher on the foreground."""
    eigenvalue: Array
    """(images,): the second eigenvalue of the normalised affinity."""
    residual: Array
    """(images,): above the tolerance only where the next eigenvalue is all but equal."""


def mine(
    features: Array,
    rule: Rule = "boundary",
    masks: Array | None = None,
    tolerance: float = TOLERANCE,
) -> Mined:
    """Mines a foreground and a background prototype from each image.

    `features` is (images, rows, columns, width). Boolean `masks` of (images, rows, columns) take
    the place of clustering; embedding, eigenvalue and residual are then NaN. Features that are all
    alike or not finite give an empty mask and no prototypes.
    """
    if rule not in get_args(Rule):
        raise ValueError(f"rule must be 'boundary', 'argmin' or 'mean', not {rule!r}")
    if not 1e-7 <= tolerance < 1:
        raise ValueError(f"tolerance must lie between 1e-7 and 1, not {tolerance}")
    with as_caller(features) as restore:
        grids = as_tensor(features, "features", "images, rows, columns, width")
        backend = backend_for(grids)
        images, rows, columns, width = grids.shape
        shape = images, rows, columns
        if masks is None:
            mask = grids.new_empty(shape, dtype=torch.bool)
        else:
            mask = as_tensor(masks, "masks", "images, rows, columns", [torch.bool], grids)
            if mask.shape != shape:
                raise ValueError(f"masks must have the shape {shape}, not {tuple(mask.shape)}")
        similarity, crossing, embedding, eigenpair, prototypes = (
            grids.new_empty(size, dtype=torch.float32)
            for size in ((images,), shape, shape, (images, 2), (images, 3, 2, width))
        )
        places = grids.new_empty((images, 3, 2), dtype=torch.int32)
        if masks is not None:
            embedding.fill_(torch.nan)
            eigenpair.fill_(torch.nan)

        dtype = backend.unit_format(grids)
        for part in gram_chunks(backend, grids):
            unit, lengths = padded_unit_rows(backend, grids[part], dtype)
            if masks is None:
                found = split_graphs(gram(unit), lengths, (rows, columns), tolerance)
                mask[part], embedding[part], eigenpair[part] = found
            workspace = lengths.new_empty(
                (len(unit), _native.pick_workspace(rows * columns, width))
            )
            picks = similarity[part], crossing[part], prototypes[part], places[part]
            backend.run("pick", unit, lengths, mask[part], workspace, *picks)

        chosen = get_args(Rule).index(rule)
        picked = *prototypes[:, chosen].unbind(1), places[:, chosen], similarity, crossing
        return Mined(*map(restore, (mask, *picked, embedding, *eigenpair.unbind(1))))


def split_graphs(
    affinities: Tensor, lengths: Tensor, grid: tuple[int, ...], tolerance: float = TOLERANCE
) -> tuple[Tensor, Tensor, Tensor]:
    """The spectral cut of each padded affinity: its mask, its embedding and its eigenpair."""
    images = len(lengths)
    workspace = lengths.new_empty((images, _native.split_workspace(prod(grid))))
    embedding = lengths.new_empty((images, *grid))
    found = torch.empty_like(embedding, dtype=torch.bool), embedding, lengths.new_empty((images, 2))
    backend_for(lengths).run("split", affinities, lengths, workspace, *found, tolerance)
    return found
