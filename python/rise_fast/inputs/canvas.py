"""Gets pixels out of Pillow without holding the GIL.

`np.array(image)` holds it for each pass over the pixels, as does Pillow when it clears an image's
memory. However many threads read, a GPU would then get 300 photographs a second.
"""

from functools import cached_property

import numpy as np
from PIL import Image


class Canvas:
    """An array that Pillow can draw in, made on first use. It pads each RGB pixel to four bytes."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.full((*self.size[::-1], 4), 0, np.uint8)  # `zeros` would hold the GIL

    @cached_property
    def _memory(self) -> "Image.core.ImagingCore":
        return Image.frombuffer("RGBX", self.size, self._padded, "raw", "RGBX", 0, 1).im

    def receive(self, unloaded: Image.Image) -> None:
        """A colour JPEG will be decoded straight into the array."""
        if unloaded.format in ("JPEG", "MPO") and unloaded.mode == "RGB":
            unloaded.im = self._memory

    def array_of(self, rgb: Image.Image) -> np.ndarray:
        """(rows, columns, 3) bytes."""
        if rgb.size != self.size:
            return Canvas(rgb.size).array_of(rgb)
        if rgb.im is not self._memory:
            self._memory.paste(rgb.im, (0, 0, *self.size))
        # NumPy copies whole planes eight times as fast as runs of three bytes.
        return np.stack([self._padded[..., channel] for channel in range(3)], -1)
