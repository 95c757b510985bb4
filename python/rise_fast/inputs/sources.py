"""Whatever a caller gives as pictures, as a stream of named sources that can be read later."""

import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from torch import Tensor

from rise_fast.errors import ImageError
from rise_fast.inputs.listing import Entry, Listing, describe_file

type Images = Any  # a folder, list file or picture; or many paths, Pillow images, arrays or tensors

# Two threads that load one Pillow image garble it. The count is prime, as addresses are even.
_LOADING = [threading.Lock() for _ in range(61)]


class InMemory(NamedTuple):
    name: str
    image: Any
    """Or the `ImageError` that copying it gave."""


type Source = Entry | InMemory


def sources_of(images: Images) -> Iterable[Source]:
    """Pictures in memory are named by their place."""
    if isinstance(images, str | os.PathLike):
        return Listing(images)
    if isinstance(images, Listing):
        return images
    single = isinstance(images, Image.Image | Entry | InMemory)
    if single or getattr(images, "ndim", None) in (2, 3):
        images = [images]
    if isinstance(images, bytes) or not isinstance(images, Iterable):
        raise ImageError(type(images).__name__, "it is not a folder, a picture or a list of them")
    return _named(images)


def is_streamed(images: Images) -> bool:
    """Whether its pictures may be made one by one, as they are asked for."""
    return not (isinstance(images, str | os.PathLike | list | tuple) or hasattr(images, "ndim"))


def _named(images: Iterable[Any]) -> Iterator[Source]:
    streamed = is_streamed(images)
    for place, image in enumerate(images):
        if isinstance(image, Entry | InMemory):
            yield image
        elif isinstance(image, str | os.PathLike):
            yield describe_file(str(Path(image).absolute()), Path(image).name)
        else:
            yield InMemory(str(place), _snapshot(image, str(place)) if streamed else image)


def _snapshot(image: Any, name: str) -> Any:
    """Asked for its next picture, a stream may overwrite, seek or close this one."""
    if isinstance(image, Image.Image):
        try:
            return loaded_copy(image, name)
        except ImageError as error:
            return error
    if isinstance(image, Tensor):
        return image.detach().clone()
    return image.copy() if hasattr(image, "copy") else image


def loaded_copy(image: Image.Image, name: str) -> Image.Image:
    try:
        with _LOADING[id(image) % len(_LOADING)]:
            return image.copy()
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = f"its file is damaged, or was closed before it was loaded: {error!r}"
        raise ImageError(f"image {name}", cause) from error
