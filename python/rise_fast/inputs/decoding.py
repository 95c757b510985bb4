"""Decodes a file into what its viewer shows: upright, at 8 bits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rise_fast.errors import ImageError
from rise_fast.inputs.listing import UNREADABLE_SUFFIXES

MAX_PIXELS = 160_000_000
READ_BYTES = 1 << 20  # after each read, a thread waits twice for the GIL
# Not all that Pillow knows: some of its readers start other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "JPEG2000", "PPM", "AVIF")


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """The file with only its header read. Any fault within the block names the file."""
    file = Path(path)
    try:
        if file.suffix.lower() in UNREADABLE_SUFFIXES:
            raise ValueError(
                f"{file.suffix[1:].upper()} is not supported; convert it to JPEG or PNG"
            )
        if not file.stat().st_size:
            raise ValueError("the file is empty")
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.decodermaxblock = READ_BYTES
            yield image
    except Image.DecompressionBombError:
        raise ImageError(path, f"it has more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise ImageError(path, "it is damaged, or not a picture in a format that we read") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data
        raise ImageError(
            path, getattr(error, "strerror", None) or str(error) or repr(error)
        ) from error


def upright(image: Image.Image) -> Image.Image:
    """Turns `image` itself, as its EXIF data asks. Invalid EXIF data asks nothing."""
    image.load()
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return image


def to_bytes(values: np.ndarray) -> np.ndarray:
    """8 bits from booleans, 16 bits, or other numbers on a scale of 1, 255 or 65,535."""
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    if not 0 <= low <= high <= 65535:
        raise ValueError(f"its values run from {low:g} to {high:g}, not from black to white")
    scaled = values.astype(np.float32) * (255 / full_scale(high))
    return (scaled + 0.5).clip(0, 255).astype(np.uint8)


def full_scale(peak: float) -> int:
    """Resampling leaves values a little over 1, and many 16-bit files hold only 8."""
    return 1 if peak < 1.5 else 255 if peak <= 255 else 65535


def eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own `convert` would clip deep greys to white."""
    deep = image.mode == "F" or image.mode.startswith("I")
    return Image.fromarray(to_bytes(np.asarray(image))) if deep else image


def to_rgb(image: Image.Image) -> Image.Image:
    """What hides under wholly transparent pixels becomes white."""
    image = eight_bit(image)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layered = image.convert("RGBA")
    flat = layered.convert("RGB")
    flat.paste("white", mask=layered.getchannel("A").point(lambda alpha: 255 * (alpha == 0)))
    return flat
