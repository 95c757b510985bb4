"""One picture's label."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from rise_fast import ops
from rise_fast.drawing import overlay
from rise_fast.inputs.pictures import read_picture
from rise_fast.inputs.sources import Source

CUT = 0.5


@dataclass(frozen=True, eq=False)
class Result:
    """Holds a small soft map; the arrays at the picture's size are made when first asked for."""

    name: str
    size: tuple[int, int]
    """(height, width) of the upright picture."""
    confidence: float
    """0 to 1. Low values mark the masks most likely to be wrong; an empty mask has 0."""
    source: Source = field(repr=False)
    soft_map: Callable[[], np.ndarray] = field(repr=False)
    align_corners: bool = field(default=False, repr=False)

    @cached_property
    def mask(self) -> np.ndarray:
        """(height, width) booleans: `probability` above one half."""
        return self._resampled(self.size, CUT)

    @cached_property
    def probability(self) -> np.ndarray:
        """(height, width) floats from 0 to 1."""
        return self._resampled(self.size)

    def _resampled(self, size: tuple[int, int], cut: float | None = None) -> np.ndarray:
        """The soft map at (height, width), or where it lies above `cut`."""
        return ops.upsample(self.soft_map(), size, cut, self.align_corners)

    def overlay(self, longest_side: int = 640) -> Image.Image:
        """The picture with its mask tinted and outlined."""
        picture = Image.fromarray(read_picture(self.source).pixels.cpu().numpy())
        picture.thumbnail((longest_side, longest_side))
        return overlay(picture, self._resampled((picture.height, picture.width), CUT))

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        content = io.BytesIO()
        self.overlay().save(content, "PNG")
        return content.getvalue()
