"""Pairs pictures with masks, and decodes each pair once for all epochs."""

import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rise_fast.concurrency import map_ahead
from rise_fast.devices import free_memory
from rise_fast.errors import ImageError
from rise_fast.inputs.listing import Entry
from rise_fast.inputs.masks import fitted_to, read_mask
from rise_fast.inputs.pictures import read_picture
from rise_fast.progress import track


class Pair(NamedTuple):
    picture: Entry
    mask: Entry


class Samples:
    """Kept on the device if they fit there, and else in a temporary file."""

    def __init__(
        self, pairs: Sequence[Pair], side: int, device: torch.device, progress: bool
    ) -> None:
        self._device, shape = device, (len(pairs), side, side, 4)
        if np.prod(shape) < free_memory(device) / 4:
            self._samples = torch.empty(shape, dtype=torch.uint8, device=device)
        else:
            with tempfile.TemporaryFile() as file:
                self._samples = torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=shape))
        self.failures: list[ImageError] = []
        sizes: list[tuple[int, int]] = []
        decoded = map_ahead(lambda pair: _decode(pair, side), pairs)
        for outcome in track(decoded, "Decoding", len(pairs), progress):
            if isinstance(outcome, ImageError):
                self.failures.append(outcome)
            else:
                self._samples[len(sizes)] = torch.from_numpy(outcome[0])
                sizes.append(outcome[1])
        self._sizes = torch.tensor(sizes, dtype=torch.float32, device=self._samples.device)

    def __len__(self) -> int:
        return len(self._sizes)

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """As `augment` takes them."""
        indices = indices.to(self._samples.device, non_blocking=True)
        return self._samples[indices].to(self._device), self._sizes[indices].to(self._device)


def unreadable(pairs: Sequence[Pair], side: int) -> dict[Pair, ImageError]:
    outcomes = zip(pairs, map_ahead(lambda pair: _decode(pair, side), pairs), strict=True)
    return {pair: outcome for pair, outcome in outcomes if isinstance(outcome, ImageError)}


def _decode(pair: Pair, side: int) -> tuple[np.ndarray, tuple[int, int]] | ImageError:
    try:
        picture = read_picture(pair.picture, least_side=2 * side)
        mask = fitted_to(read_mask(pair.mask.path), picture.size, pair.mask.path)
    except ImageError as error:
        return error
    layers = (
        Image.fromarray(layer).resize((side, side), Image.Resampling.BILINEAR)
        for layer in (picture.pixels.numpy(), mask)
    )
    return np.dstack([np.asarray(layer) for layer in layers]), picture.size[::-1]
