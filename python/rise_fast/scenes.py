"""Generated scenes, each with a camouflaged creature and its true mask."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

GROUNDS = ((122, 104, 72), (78, 108, 62), (150, 138, 112), (92, 96, 104), (128, 84, 58))


def make_scene(seed: int, size: tuple[int, int] = (640, 480)) -> tuple[Image.Image, Image.Image]:
    """An RGB picture of (width, height), and its mask of 0 and 255."""
    random = np.random.default_rng(seed)
    ground = np.array(GROUNDS[seed % len(GROUNDS)], np.float32)
    mask, eyes = _creature(random, size)
    inside = np.asarray(mask)[..., None] > 0
    rounded = np.asarray(mask.filter(ImageFilter.GaussianBlur(min(size) / 40)), np.float32) / 255

    soil = ground * (0.55 + 0.9 * _noise(random, size, (6, 24, 90, 240)))[..., None]
    soil *= 1 - 0.45 * np.roll(rounded, min(size) // 60, (0, 1))[..., None]
    spots = np.where(_noise(random, size, (70,)) > 0.58, 0.6, 1.1) * (0.45 + 0.65 * rounded)
    skin = ground * random.uniform(0.9, 1.15, 3).astype(np.float32) * spots[..., None]
    picture = Image.fromarray(np.where(inside, skin, soil).clip(0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(picture)
    for centre, radius in eyes:
        pen.circle(centre, radius, (214, 196, 120))
        pen.circle(centre, radius * 0.6, (12, 12, 12))
    return picture, mask


def _noise(
    random: np.random.Generator, size: tuple[int, int], grains: tuple[int, ...]
) -> np.ndarray:
    layers = (Image.fromarray(random.random((grain, grain), np.float32)) for grain in grains)
    return np.mean(
        [np.asarray(layer.resize(size, Image.Resampling.BICUBIC)) for layer in layers], axis=0
    )


def _creature(
    random: np.random.Generator, size: tuple[int, int]
) -> tuple[Image.Image, list[tuple[tuple[float, float], float]]]:
    """Something between a lizard and a frog: its mask, and its eyes' centres and radii."""
    centre = complex(*random.uniform(0.38, 0.62, 2) * size)
    length = min(size) * random.uniform(0.2, 0.3)
    heading = length * np.exp(2j * np.pi * random.random())

    def place(point: complex) -> tuple[float, float]:
        placed = centre + point * heading
        return placed.real, placed.imag

    mask = Image.new("L", size)
    pen = ImageDraw.Draw(mask)
    bend = random.uniform(-0.35, 0.35)
    for along in np.linspace(-1.2, 0.5, 60):
        girth = 0.04 + 0.27 * np.exp(-((along - 0.05) ** 2) / 0.3)
        pen.circle(place(complex(along, bend * min(along, 0) ** 2)), girth * length, 255)
    pen.circle(place(0.68), 0.2 * length, 255)
    for side in (1j, -1j):
        for hip, reach in ((0.35, 0.25), (-0.3, -0.25)):
            joints = hip, hip - reach / 3 + 0.5 * side, hip + reach + 0.62 * side
            pen.line([place(joint) for joint in joints], 255, round(0.12 * length), "curve")
    return mask, [(place(0.73 + 0.11 * side), 0.06 * length) for side in (1j, -1j)]
