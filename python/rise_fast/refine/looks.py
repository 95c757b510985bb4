"""The two looks at a picture, whole and zoomed in, and how their maps become one."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from rise_fast import ops
from rise_fast.refine.zoom import seen_through

CROP_WEIGHT = 0.75


class Looks(NamedTuple):
    """Pixels, features and maps are (images, looks, ...). Without the zoom there is one look."""

    pixels: Tensor
    features: Tensor
    boxes: Tensor

    def to(self, device: torch.device | str) -> Self:
        return type(self)(*(item.to(device) for item in self))

    def of_image(self, index: int) -> Self:
        """A copy: a view would take its whole batch along to another process."""
        return type(self)(*(item[index, None].clone() for item in self))

    def smoothed(self, maps: Tensor, rounds: int) -> Tensor:
        flat = ops.smooth(self.pixels.flatten(0, 1), maps.flatten(0, 1), rounds)
        return flat.unflatten(0, maps.shape[:2])

    def blended(self, maps: Tensor, side: int) -> Tensor:
        """(images, side, side), over the whole picture."""
        weight = CROP_WEIGHT if maps.shape[1] > 1 else 0.0
        return ops.paste(maps[:, 0], maps[:, -1], self.boxes, side, weight)

    def blended_in_each(self, maps: Tensor) -> Tensor:
        """The blend as each look sees it. The crop's keeps its own detail."""
        crop = torch.lerp(seen_through(maps[:, 0], self.boxes), maps[:, -1], CROP_WEIGHT)
        return torch.stack([self.blended(maps, maps.shape[-1]), crop], 1)[:, : maps.shape[1]]

    def seen_in_each(self, whole_maps: Tensor) -> Tensor:
        crops = seen_through(whole_maps, self.boxes)
        return torch.stack([whole_maps, crops], 1)[:, : self.features.shape[1]]
