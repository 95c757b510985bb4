"""Shows a mask on its picture."""

import numpy as np
from PIL import Image, ImageChops, ImageFilter

TINT = (255, 40, 140)


def outline(mask: Image.Image) -> Image.Image:
    return ImageChops.subtract(mask.filter(ImageFilter.MaxFilter(3)), mask)


def overlay(picture: Image.Image, mask: np.ndarray) -> Image.Image:
    region = Image.fromarray(mask.astype(np.uint8) * 255)
    drawn = picture.convert("RGB")
    drawn.paste(TINT, mask=region.point(lambda value: value // 3))
    drawn.paste(TINT, mask=outline(region))
    return drawn
