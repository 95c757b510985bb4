"""Pictures from files, Pillow images, arrays and tensors, in the one form that recipes take."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rise_fast.errors import ImageError
from rise_fast.inputs.canvas import Canvas
from rise_fast.inputs.decoding import opened, to_bytes, to_rgb, upright
from rise_fast.inputs.listing import Entry
from rise_fast.inputs.sources import InMemory, Source, loaded_copy

# A large photograph is halved while its shorter side keeps this many pixels: twice the backbone's.
WORKING_SIDE = 952


@dataclass(frozen=True)
class Picture:
    name: str
    size: tuple[int, int]
    """(height, width) of the upright original."""
    pixels: Tensor = field(repr=False)
    """(rows, columns, 3) bytes; fewer than `size` for a large photograph."""
    file: Entry | None = None

    def identity(self) -> Hashable:
        """Equal for two readings of the same picture."""
        if self.file:
            return self.file[1:]
        return self.size, hashlib.sha256(self.pixels.cpu().numpy().data).digest()


def read_picture(source: Source, least_side: int = WORKING_SIDE) -> Picture:
    if isinstance(source, Entry):
        with opened(source.path) as image:
            return _decode(image, source.name, least_side, source)
    if isinstance(source.image, ImageError):
        raise source.image
    try:
        if isinstance(source.image, Image.Image):
            return _decode(loaded_copy(source.image, source.name), source.name, least_side)
        return _from_array(source, least_side)
    except (OSError, TypeError, ValueError) as error:
        raise ImageError(f"image {source.name}", str(error)) from error


def _reduction(size: tuple[int, ...], least_side: int) -> int:
    return next(
        factor for factor in (8, 4, 2, 1) if min(size) >= factor * least_side or factor == 1
    )


def _decode(image: Image.Image, name: str, least_side: int, file: Entry | None = None) -> Picture:
    width, height = image.size
    factor = _reduction(image.size, least_side)
    # A JPEG can be reduced while it is decoded, for a fraction of the work.
    if factor > 1 and image.draft(None, (width // factor, height // factor)):
        factor = 1
    canvas = Canvas(image.size)
    canvas.receive(image)
    turned = upright(image).size != canvas.size
    rgb = to_rgb(image)
    pixels = torch.from_numpy(canvas.array_of(rgb.reduce(factor) if factor > 1 else rgb))
    return Picture(name, (width, height) if turned else (height, width), pixels, file)


def _from_array(source: InMemory, least_side: int) -> Picture:
    array = source.image
    if hasattr(array, "__cuda_array_interface__") and not isinstance(array, Tensor):
        array = torch.from_dlpack(array)
    if not isinstance(array, Tensor | np.ndarray):
        raise TypeError(f"it is a {type(array).__name__}, not a picture")
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] not in (1, 3, 4):
        array = array.permute(1, 2, 0) if isinstance(array, Tensor) else array.transpose(1, 2, 0)
    shape = tuple(array.shape)
    if len(shape) not in (2, 3) or shape[2:] not in ((), (1,), (3,), (4,)) or 0 in shape:
        raise ValueError(f"its shape {shape} is not that of a grey, RGB or RGBA picture")

    ready = shape[2:] == (3,) and _reduction(shape[:2], least_side) == 1
    if isinstance(array, Tensor):
        if ready and array.dtype == torch.uint8:
            return Picture(source.name, (shape[0], shape[1]), array.contiguous())
        array = array.detach().cpu()
        array = (array.float() if array.is_floating_point() else array).numpy()
    values = to_bytes(array[..., 0] if shape[2:] == (1,) else array)
    if ready:
        return Picture(
            source.name,
            (shape[0], shape[1]),
            torch.from_numpy(np.require(values, None, ["C", "W"])),
        )
    return _decode(Image.fromarray(values), source.name, least_side)
