"""Each op written plainly, in float64. Tests compare with these, and benchmarks reuse them."""

import numpy as np
from scipy import ndimage

VIEWS = [
    (lambda a: a, lambda a: a),
    (lambda a: np.rot90(a, 1), lambda a: np.rot90(a, -1)),
    (lambda a: np.rot90(a, 2), lambda a: np.rot90(a, 2)),
    (lambda a: np.rot90(a, 3), lambda a: np.rot90(a, 1)),
    (np.fliplr, np.fliplr),
    (np.flipud, np.flipud),
    (lambda a: a.swapaxes(0, 1), lambda a: a.swapaxes(0, 1)),
    (lambda a: np.rot90(a, 2).swapaxes(0, 1), lambda a: np.rot90(a, 2).swapaxes(0, 1)),
]


def unit(rows):
    rows = np.asarray(rows, np.float64)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def affinity(grid):
    rows = unit(grid).reshape(-1, grid.shape[-1])
    weights = (rows @ rows.T).clip(0)
    np.fill_diagonal(weights, 0)
    return weights


def second_eigenpair(weights):
    scale = weights.sum(1) ** -0.5
    values, vectors = np.linalg.eigh(weights * scale * scale[:, None])
    return values[-2], vectors[:, -2] * scale


def two_means(values):
    def spread(cut):
        return sum(side.var() * side.size for side in (values[values <= cut], values[values > cut]))

    return values > min(np.unique(values)[:-1], key=spread)


def with_border_prior(side):
    border = np.ones(side.shape, bool)
    border[1:-1, 1:-1] = False
    return min(side, ~side, key=lambda mask: (mask[border].sum(), mask.sum(), mask[0, 0]))


def coarse_mask(grid):
    return with_border_prior(two_means(second_eigenpair(affinity(grid))[1]).reshape(grid.shape[:2]))


def pick(grid, mask, rule):
    """The cosine between the sides, and the foreground's and the background's prototype."""
    sides = [np.asarray(grid[mask], np.float64), np.asarray(grid[~mask], np.float64)]
    means = [unit(side.mean(0)) for side in sides]
    place, prototypes = round(mask.size**0.5), []
    for side, own, other in zip(map(unit, sides), means, means[::-1], strict=True):
        order = np.argsort(side @ other, kind="stable")
        boundary = order[-place] if len(side) >= place else -1
        prototypes.append({"boundary": side[boundary], "argmin": side[order[0]], "mean": own}[rule])
    return means[0] @ means[1], *prototypes


def turn_back(view_maps):
    """The mean over (views, rows, columns), each stored flat in its own orientation."""
    upright = np.empty(view_maps.shape[1:])
    pairs = zip(view_maps, VIEWS, strict=False)
    return np.mean([back(view.reshape(turn(upright).shape)) for view, (turn, back) in pairs], 0)


def vote_bounds(views, foreground, background, k, slack):
    """The least and the greatest share that errors of `slack` in the cosines can give."""
    cosines = unit(views) @ unit(np.concatenate([foreground, background])).T
    is_foreground = np.arange(cosines.shape[-1]) < len(foreground)
    bounds = []
    for push in (-2 * slack, 2 * slack):
        nearest = np.argsort(-(cosines + push * is_foreground), -1)[..., :k]
        bounds.append(turn_back(is_foreground[nearest].mean(-1)))
    return bounds


def diffuse(grid, values, temperature):
    rows = unit(grid).reshape(values.size, -1)
    weights = np.exp(rows @ rows.T / temperature)
    return (weights @ values.ravel() / weights.sum(1)).reshape(values.shape)


def sample(values, rows, columns):
    places = np.meshgrid(rows, columns, indexing="ij")
    return ndimage.map_coordinates(np.asarray(values, np.float64), places, order=1, mode="nearest")


def upsample(values, size, align_corners=False):
    axes = [
        np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
        for old, new in zip(values.shape, size, strict=True)
    ]
    return sample(values, *axes)


def paste(whole, crop, box, side, weight):
    centres = (np.arange(side) + 0.5) / side
    across, down = ((centres - box[i]) / (box[i + 2] - box[i]) for i in (0, 1))
    inside = np.outer(abs(down - 0.5) <= 0.5, abs(across - 0.5) <= 0.5) * weight
    closer = sample(crop, down * len(crop) - 0.5, across * len(crop) - 0.5)
    return upsample(whole, (side, side)) * (1 - inside) + closer * inside


def smooth(picture, values, rounds):
    side = len(picture) // 2
    red, green, blue = picture.reshape(side, 2, side, 2, 3).mean((1, 3)).transpose(2, 0, 1)
    steps = [(y * d, x * d) for d in (1, 2, 4, 8) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]

    def neighbours(padded):
        return np.stack([padded[8 + y : 8 + y + side, 8 + x : 8 + x + side] for y, x in steps])

    distance = 0
    for colour in ((red + green + blue) / 3, red - green, (red + green) / 2 - blue):
        differences = neighbours(np.pad(colour, 8, "edge")) - colour
        distance = distance + abs(differences) / (0.3 * differences.std(0).clip(0.01))
    weights, start = np.exp(-distance), upsample(values, (side, side))
    padded = np.pad(start, 8, "edge")
    now = padded[8:-8, 8:-8]
    for _ in range(rounds):
        mean = (now + (weights * neighbours(padded)).sum(0)) / (1 + weights.sum(0))
        now[:] = 0.95 * mean + 0.05 * start
    return now


def planted_features(random, rows, columns, width, noise=0.6):
    """Features around one centre inside a box and another outside it, and the box."""
    mask = np.zeros((rows, columns), bool)
    mask[rows // 3 : max(rows * 2 // 3, rows // 3 + 1), columns // 4 : columns * 2 // 3 + 1] = True
    common = random.normal(size=width)
    centres = random.normal(size=(2, width)) + 0.7 * common
    features = centres[mask.astype(int)] + noise * random.normal(size=(rows, columns, width))
    return (features * random.uniform(0.5, 2, (rows, columns, 1))).astype(np.float32), mask
