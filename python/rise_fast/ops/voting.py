"""Stage 2 of RISE: each patch's share of foreground among its nearest prototypes."""

from operator import index
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from rise_fast import _native
from rise_fast.ops.arrays import Array, as_caller, as_tensor
from rise_fast.ops.backend import backend_for
from rise_fast.ops.products import padded_unit_rows, product

# In the order of `patch_in_view`, which undoes them.
_VIEWS = (
    lambda grids: grids,
    lambda grids: grids.rot90(1, (1, 2)),
    lambda grids: grids.rot90(2, (1, 2)),
    lambda grids: grids.rot90(3, (1, 2)),
    lambda grids: grids.flip(2),
    lambda grids: grids.flip(1),
    lambda grids: grids.transpose(1, 2),
    lambda grids: grids.transpose(1, 2).flip(1, 2),
)


class Prototypes(NamedTuple):
    foreground: Array
    """(count, width)"""
    background: Array


class HasPrototypes(Protocol):
    @property
    def foreground(self) -> Array: ...
    @property
    def background(self) -> Array: ...


def make_views(images: Array, count: int = 6) -> Array:
    """(images, rows, columns, channels) to (images, count, rows, columns, channels).

    The views are: upright, one to three quarter turns anticlockwise, mirrored left to right, top
    to bottom, and along both diagonals. One that swaps the axes of an oblong keeps its own row
    order, reshaped to (rows, columns).
    """
    _check_view_count(count)
    with as_caller(images) as restore:
        dtypes = torch.uint8, torch.float32, torch.float16, torch.bfloat16
        grids = as_tensor(images, "images", "images, rows, columns, channels", dtypes)
        return restore(
            torch.stack([turn(grids).reshape(grids.shape) for turn in _VIEWS[:count]], 1)
        )


def vote(view_features: Array, library: HasPrototypes | tuple[Array, Array], k: int) -> Array:
    """The share of foreground among each patch's `k` most similar prototypes, by cosine.

    `view_features` is (images, views, rows, columns, width), in the order of `make_views`, and
    `library` a `Library` or a (foreground, background) pair. Returns (images, rows, columns):
    the views' shares, turned back and averaged. Prototypes tied at the k-th place share the votes
    left. A patch whose feature is not finite gets NaN.
    """
    with as_caller(view_features) as restore:
        views = as_tensor(view_features, "view_features", "images, views, rows, columns, width")
        images, view_count, rows, columns, width = views.shape
        _check_view_count(view_count)
        sides = _checked_sides(library, views)
        size = sum(map(len, sides))
        if not 1 <= index(k) <= size:
            raise ValueError(f"k must lie between 1 and the library's size, {size}, not {k}")

        backend = backend_for(views)
        dtype = backend.unit_format(views)
        padded = [padded_unit_rows(backend, side[None, None], dtype)[0][0] for side in sides]
        prototypes = torch.cat(padded)
        shares = views.new_empty((images, rows, columns), dtype=torch.float32)
        patch_bytes = view_count * max(prototypes.shape) * dtype.itemsize
        step = max(1, backend.chunk_bytes // patch_bytes)
        for first in range(0, shares.numel(), step):
            part = shares.view(-1)[first : first + step]
            unit = prototypes.new_empty((len(part) * view_count, _native.padded(width)))
            lengths = shares.new_empty(len(unit))
            backend.run("unit_rows", views, unit, lengths, rows * columns, first * view_count)
            similarities = product(unit, prototypes).unflatten(0, (-1, view_count))
            backend.run("vote", similarities, part, len(padded[0]), k)
        return restore(shares)


def _check_view_count(count: int) -> None:
    if not 1 <= count <= _native.MAX_VIEWS:
        raise ValueError(f"there can be 1 to {_native.MAX_VIEWS} views, not {count}")


def _checked_sides(library: HasPrototypes | tuple[Array, Array], views: Tensor) -> list[Tensor]:
    pair = library if isinstance(library, tuple) else (library.foreground, library.background)
    sides = []
    for name, side in zip(Prototypes._fields, pair, strict=True):
        sides.append(as_tensor(side, f"the {name} prototypes", "count, width", beside=views))
        if sides[-1].shape[1] != views.shape[-1]:
            raise ValueError(
                f"the {name} prototypes have width {side.shape[1]}, the features {views.shape[-1]}"
            )
    return sides


def turned_back(view_maps: Tensor) -> Tensor:
    """Undoes `make_views` on (images, views, rows, columns) maps."""
    _, count, rows, columns = view_maps.shape
    places = torch.arange(rows * columns, device=view_maps.device).view(1, rows, columns)
    origins = torch.cat([turn(places).flatten(1) for turn in _VIEWS[:count]])
    flat = view_maps.flatten(2)
    return flat.gather(2, origins.argsort(1).expand_as(flat)).view_as(view_maps)
