"""The user's coarse masks: a folder of them, or a function that draws one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from rise_fast.errors import ImageError, RiseError
from rise_fast.inputs.listing import Listing
from rise_fast.inputs.masks import as_mask, fitted_to, read_mask
from rise_fast.inputs.pictures import Picture
from rise_fast.settings import StrPath


class Guides:
    def __init__(self, source: StrPath | Callable[[Image.Image], Any]) -> None:
        self.source = source if callable(source) else Listing(source)

    def cover(self, name: str) -> bool:
        return not isinstance(self.source, Listing) or self.source.find(name) is not None

    def of(self, picture: Picture) -> np.ndarray | None:
        """Bytes, at the size of the picture's pixels. A bad mask stops the whole job."""
        rows, columns = picture.pixels.shape[:2]
        try:
            if not isinstance(self.source, Listing):
                drawn = self.source(Image.fromarray(picture.pixels.cpu().numpy()))
                mask = Image.fromarray(as_mask(drawn)).resize(
                    (columns, rows), Image.Resampling.BILINEAR
                )
                return np.asarray(mask)
            entry = self.source.find(picture.name)
            return entry and fitted_to(read_mask(entry.path), (rows, columns), entry.path)
        except ImageError as error:
            raise RiseError(f"cannot use the coarse mask {error}") from error
