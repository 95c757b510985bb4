"""Reads the masks that users bring, however they were saved, and pairs them with pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rise_fast.errors import ImageError
from rise_fast.inputs.decoding import eight_bit, opened, to_bytes, upright

FOREGROUND_ABOVE = 128
# How far a mask's proportions may lie from its picture's, beyond a few pixels.
ASPECT_TOLERANCE = 0.03


def read_mask(path: str | Path) -> np.ndarray:
    """Bytes, 255 on the object. Soft masks stay soft."""
    with opened(path) as image:
        return _strength(upright(image), lossy=image.format == "JPEG")


def as_mask(mask: Any) -> np.ndarray:
    """The same, from a Pillow image, an array or a tensor."""
    if not isinstance(mask, Image.Image):
        values = np.asarray(mask.detach().cpu() if hasattr(mask, "detach") else mask)
        mask = Image.fromarray(to_bytes(values))
    return _strength(mask, lossy=False)


def _strength(image: Image.Image, lossy: bool) -> np.ndarray:
    if image.mode == "P":
        indices = np.asarray(image)
        colours = np.asarray(image.convert("RGB"))
        # In a coloured palette, as in Pascal VOC, black is the background and the rest are classes.
        if (colours != colours[..., :1]).any() and not (colours == 0).all(2).any():
            return np.where(indices > 0, np.uint8(255), np.uint8(0))
    image = eight_bit(image)
    if image.mode in ("L", "1") and not image.has_transparency_data:
        values = np.asarray(image.convert("L"))
    else:
        red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
        values = np.maximum(np.maximum(red, green), blue)
        if alpha.min() < alpha.max():  # painted on a transparent layer, or cut out
            return alpha
        coloured = (red != green) | (green != blue)
        if not lossy and coloured.any() and values.max() <= FOREGROUND_ABOVE:
            values = np.minimum(values, 1)  # a class colour, such as (128, 0, 0)
    return values * np.uint8(255) if values.max() == 1 else values


def fitted_to(mask: np.ndarray, size: tuple[int, int], name: object) -> np.ndarray:
    """`mask` at (height, width). One of other proportions belongs to another picture."""
    if mask.shape == size:
        return mask
    (rows, columns), (height, width) = mask.shape, size
    expected = rows * width / height
    # A square is a network's output, stretched from any shape.
    if rows != columns and abs(columns - expected) > max(4, ASPECT_TOLERANCE * expected):
        raise ImageError(name, f"it is {columns} x {rows}, but its partner is {width} x {height}")
    return np.asarray(Image.fromarray(mask).resize((width, height), Image.Resampling.BILINEAR))
