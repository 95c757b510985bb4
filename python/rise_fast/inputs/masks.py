"""Reads the masks that users bring, however they were saved, and pairs them with pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rise_fast.errors import ImageError
from rise_fast.inputs.decoding import eight_bit, full_scale, opened, to_bytes, upright

FOREGROUND_ABOVE = 128
CLASS_LEVELS = 8  # of brightness, in all 256 colours of Pascal VOC's palette
GREY_TINT = 2  # lossy WebP returns a grey's channels a little apart
PAINT_NOISE = 1 / 8
COLOUR_NOISE = PAINT_NOISE * 255
FLAT_NOISE = 16  # lossy WebP returns one colour this far apart, summed over the channels
SURROUND_SHARE = 3 / 4  # of the border: more than objects hold
DIM_UP_TO = (1 + PAINT_NOISE) * FOREGROUND_ABOVE
# What Matplotlib's `imsave` makes of 0.
COLOUR_MAP_ZEROS = {
    (68, 1, 84),  # viridis
    (12, 7, 134),  # plasma
    (0, 0, 3),  # inferno and magma
    (0, 34, 77),  # cividis
    (0, 0, 127),  # jet
    (48, 18, 59),  # turbo
    (10, 0, 0),  # hot
}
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
        is_deep = values.ndim == 2 and values.dtype.kind in "iu" and 255 < values.max() <= 65535
        # In 8 bits, low class numbers would round to 0.
        mask = Image.fromarray(values.astype(np.int32) if is_deep else to_bytes(values))
    return _strength(mask, lossy=False)


def _strength(image: Image.Image, lossy: bool) -> np.ndarray:
    values = _as_grey(eight_bit(image), lossy)
    peak = values.max()
    numbers = np.asarray(image) if image.mode.startswith("I") else values
    all_faint = peak <= FOREGROUND_ABOVE
    are_regions = _are_numbered_regions if all_faint else _are_faint_and_bright_regions
    if not lossy and are_regions(numbers):
        return _all_but_zero(numbers)
    return _all_but_zero(values) if peak == 1 else values


def _as_grey(image: Image.Image, lossy: bool) -> np.ndarray:
    """Bytes that rise from the background, be that clear, black, white or a colour map's lowest."""
    if image.mode in ("L", "1") and not image.has_transparency_data:
        return np.asarray(image.convert("L"))
    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    if alpha.min() < alpha.max():  # painted on a transparent layer, or cut out
        return _at_full_strength(alpha)
    brightness = np.maximum(np.maximum(red, green), blue)
    if not alpha.any() and brightness.min() == brightness.max():  # a layer that nobody painted on
        return alpha
    whiteness = np.minimum(np.minimum(red, green), blue)
    if (brightness - whiteness).max() <= GREY_TINT:
        return brightness
    if (marked := _off_other_background(image, brightness, whiteness)) is not None:
        return _all_but_zero(marked)
    if not lossy and _are_class_colours(brightness):
        return _all_but_zero(brightness)
    return _at_full_strength(brightness)


def _off_other_background(
    image: Image.Image, brightness: np.ndarray, whiteness: np.ndarray
) -> np.ndarray | None:
    """The object in a mask without black. The background is a colour map's 0, the colour all
    around, the palette's first, or else white."""
    if brightness.min() == 0:
        return None
    has_palette, colours = image.mode == "P", image.convert("RGB")
    flat_colours = colours.getcolors(256 if has_palette else CLASS_LEVELS) or []
    # A quantiser puts a palette in any order, so the colour says more than its place.
    if zeros := [found for found in flat_colours if found[1] in COLOUR_MAP_ZEROS]:
        _, commonest = max(zeros)
        return np.any(np.asarray(colours) != commonest, axis=2)
    if (paint := _distance_from_surround(np.asarray(colours))) is None:
        if has_palette:
            return np.asarray(image)
        if not _is_paint_on_white(brightness, whiteness):
            return None
        paint = 255 - whiteness
    half = paint.max() // 2
    return paint > (min(paint.min() + COLOUR_NOISE, half) if flat_colours else half)


def _distance_from_surround(pixels: np.ndarray) -> np.ndarray | None:
    """From the colour that holds the border, unless none does, or it is black or the only one."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    surround = np.quantile(border, 0.5, axis=0, method="lower").astype(np.int16)
    share = np.mean(abs(border - surround).sum(axis=1) <= COLOUR_NOISE)
    if share < SURROUND_SHARE or surround.max() <= COLOUR_NOISE:
        return None
    distance = abs(pixels - surround).sum(axis=2, dtype=np.int16)
    farthest = distance[2 * distance >= distance.max()]  # noise has few pixels near its peak
    return distance if np.median(farthest) > FLAT_NOISE else None


def _is_paint_on_white(brightness: np.ndarray, whiteness: np.ndarray) -> bool:
    """A bright colour beside white, with no black. Beside a dark colour, white is the object."""
    if brightness.min() <= COLOUR_NOISE or whiteness.max() < 255 - GREY_TINT:
        return False
    paint = brightness[brightness - whiteness > COLOUR_NOISE]
    return bool(paint.size and np.median(paint) > DIM_UP_TO)


def _all_but_zero(values: np.ndarray) -> np.ndarray:
    return (values > 0) * np.uint8(255)


def _are_class_colours(brightness: np.ndarray) -> bool:
    """Flat colours on black, such as Pascal VOC's (128, 0, 0), and not one colour's soft edge."""
    levels = np.flatnonzero(Image.fromarray(brightness).histogram())
    return bool(levels[0] == 0 and (levels[-1] <= FOREGROUND_ABOVE or len(levels) <= CLASS_LEVELS))


def _at_full_strength(paint: np.ndarray) -> np.ndarray:
    """Flat paint that the cut would lose: half transparent, or dark and blurred by compression."""
    peak = paint.max()
    marked = paint[paint > peak // 4]
    level = float(np.median(marked))
    is_flat = np.mean(abs(marked - level) <= PAINT_NOISE * level) > 1 / 2
    is_dim = peak / 2 < level <= DIM_UP_TO
    has_background = marked.size < paint.size
    return _all_but_zero(paint > level / 2) if is_flat and is_dim and has_background else paint


def _are_numbered_regions(values: np.ndarray) -> bool:
    """Classes and instances rise straight from the background. A faint soft map climbs by steps."""
    if values.max() <= 1:  # a plain mask, which needs no search for edges
        return False
    lower, higher = _edges(values)
    outlines = higher[lower == 0]
    # The last class may lie wholly within another.
    return bool(2 * len(outlines) > len(higher) and higher.max() - outlines.max() <= 1)


def _are_faint_and_bright_regions(values: np.ndarray) -> bool:
    """Numbers on both sides of the cut, as beside Pascal VOC's outline of 255."""
    white = full_scale(values.max())
    cut = FOREGROUND_ABOVE * white // 255
    faint_area = np.count_nonzero((values > 0) & (values <= cut))
    if not faint_area:
        return False
    lower, higher = _edges(values)
    from_black, to_bright = lower == 0, higher > cut
    is_soft_map = np.mean(from_black | (higher == white)) <= 1 / 2
    is_smoothed_edge = faint_area <= 2 * np.sum(from_black & ~to_bright)
    is_trimap = np.mean(from_black[to_bright]) <= 1 / 4  # its grey parts white from black
    return not (is_soft_map or is_smoothed_edge or is_trimap)


def _edges(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the higher value of all neighbouring pixels that differ."""
    pixels = np.concatenate([values[1:], values[:, 1:]], axis=None)
    neighbours = np.concatenate([values[:-1], values[:, :-1]], axis=None)
    differ = pixels != neighbours
    pixels, neighbours = pixels[differ], neighbours[differ]
    return np.minimum(pixels, neighbours), np.maximum(pixels, neighbours)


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
