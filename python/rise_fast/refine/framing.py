"""Finds the photograph within a picture: inside black bars, frames and a lens's dark surround.

To the backbone a surround is the most distinct thing there is, so clustering would split it from
the scene, and the border prior would call the whole scene the object.
"""

from dataclasses import dataclass

import numpy as np

from rise_fast import ops
from rise_fast.refine import panorama

FLAT_TOLERANCE = 14  # grey levels that JPEG noise reaches within a bar
RINGING_LINES = 9  # JPEG blurs a bar's edge over one block
EDGE_STEP, EDGE_SHARE = 8, 0.5  # a bar ends in a step of this height along this much of its length
WIDEST_FRAME, WIDEST_BAR = 0.2, 0.42  # of a side; more is a plain background around an object
SAMPLES_PER_LINE = 128

DARK = 28
APERTURE_GRID = 128  # about this many cells along the shorter side
RIM_CELLS = 2


@dataclass(frozen=True)
class Framing:
    shape: tuple[int, int]
    """Of the whole picture."""
    rows: slice
    columns: slice
    surround: np.ndarray | None = None
    """Coarse cells over the box, true outside the lens's aperture."""

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """The photograph alone, mirrored out over the surround and folded. Works on masks too."""
        content = picture[self.rows, self.columns].copy()
        if self.surround is not None:
            _mirror_outwards(content, self.surround)
        return panorama.fold(content)

    def restore(self, soft_map: np.ndarray) -> np.ndarray:
        """The photograph's map, in the whole picture and zero around it."""
        whole = np.zeros(self.shape, np.float32)
        content = whole[self.rows, self.columns]
        panorama.unfold(ops.upsample(soft_map, panorama.folded_shape(content.shape)), content)
        if self.surround is not None:
            content *= ops.upsample((~self.surround).astype(np.float32), content.shape)
        return whole

    def locate(self, places: np.ndarray) -> np.ndarray:
        """(points, 2) fractions, x then y, from what `apply` gives to the whole picture."""
        rows, columns = (np.arange(part.start, part.stop) for part in (self.rows, self.columns))
        across, down = map(panorama.fold, np.meshgrid(columns, rows, copy=False))
        x, y = (places * across.shape[::-1]).astype(int).T
        return np.stack([across[y, x], down[y, x]], 1) / self.shape[::-1]


def find_framing(pixels: np.ndarray) -> Framing | None:
    """None for a picture that is photograph from edge to edge, and no panorama."""
    height, width = pixels.shape[:2]
    top, bottom, left, right = 0, height, 0, width
    for _ in range(3):  # bars around a frame around a mat
        bars = _bars(pixels[top:bottom, left:right])
        if not any(bars):
            break
        top, bottom, left, right = top + bars[0], bottom - bars[1], left + bars[2], right - bars[3]

    if aperture := _aperture(pixels[top:bottom, left:right]):
        rows, columns, surround = aperture
        rows = slice(top + rows.start, min(top + rows.stop, bottom))
        columns = slice(left + columns.start, min(left + columns.stop, right))
        return Framing((height, width), rows, columns, surround)
    if (bottom - top, right - left) == (height, width) and not panorama.strips_of(pixels.shape):
        return None
    return Framing((height, width), slice(top, bottom), slice(left, right))


def _bars(pixels: np.ndarray) -> list[int]:
    """The thickness of the bar at the top, bottom, left and right."""
    turned = pixels.swapaxes(0, 1)
    sides = pixels, pixels[::-1], turned, turned[::-1]
    flat = [_flat_lines(side) for side in sides]
    is_frame = any(flat[:2]) and any(flat[2:])
    bars = []
    for index, (side, lines) in enumerate(zip(sides, flat, strict=True)):
        before, after = flat[2:] if index < 2 else flat[:2]
        between = side[:, before : side.shape[1] - after]
        too_wide = lines > WIDEST_FRAME * len(side) and is_frame
        bars.append(_straight_edge(between, lines) if lines and not too_wide else 0)
    return bars


def _sampled(lines: np.ndarray) -> np.ndarray:
    return lines[:, :: max(1, lines.shape[1] // SAMPLES_PER_LINE)].astype(np.int16)


def _flat_lines(side: np.ndarray) -> int:
    """How many lines from this side have the colour of the first."""
    first = _sampled(side[:1])
    colour = first[0, first.shape[1] // 2]

    def are_flat(lines: np.ndarray) -> np.ndarray:
        return (np.abs(lines - colour) <= FLAT_TOLERANCE).mean((1, 2)) > 0.98

    if len(side) < 4 * RINGING_LINES or not are_flat(first)[0]:
        return 0
    flat = are_flat(_sampled(side[: int(WIDEST_BAR * len(side))]))
    return 0 if flat.all() else int(flat.argmin())


def _straight_edge(side: np.ndarray, flat: int) -> int:
    """Where the bar ends, or 0 if the flat lines fade into the scene, as a sky's do."""
    lines = _sampled(side[flat - 1 : flat + RINGING_LINES])
    steps = np.abs(np.diff(lines, axis=0)).max(2)
    # The texture beyond the bar has steps too, so the bar's own is the first near the greatest.
    strength = np.median(steps, axis=1)
    edge = int((strength >= 0.7 * strength.max()).argmax())
    return flat + edge if (steps[edge] > EDGE_STEP).mean() >= EDGE_SHARE else 0


def _aperture(pixels: np.ndarray) -> tuple[slice, slice, np.ndarray] | None:
    """The box of a round or octagonal field of view on black, and the dark cells within the box."""
    if sum(max(pixels[row, column]) < DARK for row in (0, -1) for column in (0, -1)) < 3:
        return None
    from scipy import ndimage

    cell = max(1, min(pixels.shape[:2]) // APERTURE_GRID)
    lit = pixels[cell // 2 :: cell, cell // 2 :: cell].max(2) >= DARK
    lit = ndimage.binary_opening(lit, iterations=2)  # captions on the surround
    parts, count = ndimage.label(lit)
    if not count:
        return None
    field = ndimage.binary_fill_holes(parts == 1 + np.bincount(parts.ravel())[1:].argmax())
    (box,) = ndimage.find_objects(field.astype(np.int8))
    inside = field[box]
    down, across = (np.linspace(-1, 1, length) for length in inside.shape)
    ellipse = down[:, None] ** 2 + across**2 < 1
    # An object on a black background is smaller than this, or less round.
    spans = max(inside.shape[0] / field.shape[0], inside.shape[1] / field.shape[1]) > 0.9
    if not spans or inside[ellipse].mean() < 0.85 or inside.mean() > 0.99:
        return None
    surround = ndimage.binary_dilation(~inside, iterations=RIM_CELLS)
    rows, columns = (slice(part.start * cell, part.stop * cell) for part in box)
    return None if surround.all() else (rows, columns, surround)


def _mirror_outwards(content: np.ndarray, surround: np.ndarray) -> None:
    from scipy import ndimage

    cells, limit = np.indices(surround.shape), np.array(surround.shape)[:, None, None] - 1
    nearest = ndimage.distance_transform_edt(surround, return_distances=False, return_indices=True)
    mirrored = (2 * nearest - cells).clip(0, limit)
    shifts = np.where(surround[tuple(mirrored)], nearest, mirrored) - cells

    scales = np.array(content.shape[:2]) / surround.shape
    down, across = (
        (np.arange(n) / scale).astype(int) for n, scale in zip(content.shape, scales, strict=False)
    )
    rows, columns = np.nonzero(surround[np.ix_(down, across)])
    moved = np.stack([rows, columns]) + shifts[:, down[rows], across[columns]] * scales[:, None]
    sources = moved.round().astype(int).clip(0, np.array(content.shape[:2])[:, None] - 1)
    content[rows, columns] = content[tuple(sources)]
