"""S-measure, E-measure, weighted F-measure and MAE, as `pysodmetrics` defines them.

All but the weighted F-measure depend only on how often each grey level meets each truth value in
the four quadrants around the truth's centroid. So the pixels are counted once, and the rest is
arithmetic on 256 levels.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

EPS = float(np.spacing(1))
BLUR_RADIUS, BLUR_SIGMA = 3, 5


class Scores(NamedTuple):
    s_measure: float
    e_curve: np.ndarray
    """The E-measure at each of 256 thresholds."""
    adaptive_e: float
    weighted_f: float
    mae: float
    iou: float


def score(mask: np.ndarray, truth: np.ndarray) -> Scores:
    """Scores a mask of bytes, soft or hard, against boolean `truth` of the same shape."""
    counts = _count_quadrants(mask, truth)
    overall = counts.sum(0)  # [truth, level]
    present = np.flatnonzero(overall.sum(0))
    levels = np.arange(256) / 255
    if len(present) > 1:
        low, high = levels[present[[0, -1]]]
        levels = ((levels - low) / (high - low)).clip(0, 1)

    stretched = (levels * 255).astype(np.uint8)
    adaptive = levels >= min(2 * _mean(levels, overall.sum(0)), 1)
    marked = overall[:, levels > 0.5].sum(1)
    union = overall[1].sum() + marked[0]
    return Scores(
        s_measure=_s_measure(levels, counts),
        e_curve=_e_measure(overall, stretched >= np.arange(256)[:, None]),
        adaptive_e=float(_e_measure(overall, adaptive[None])[0]),
        weighted_f=_weighted_f(mask, truth, levels, int(present[0])),
        mae=float(overall[0] @ levels + overall[1] @ (1 - levels)) / mask.size,
        iou=float(marked[1] / union) if union else 1.0,
    )


def summarise(all_scores: Iterable[Scores]) -> dict[str, float]:
    """The means over a data set."""
    count = 0
    totals: list[Any] = [0.0] * len(Scores._fields)
    for scores in all_scores:
        count += 1
        totals = [total + new for total, new in zip(totals, scores, strict=True)]
    if not count:
        return {"images": 0}
    mean = Scores._make(total / count for total in totals)
    return {
        "images": count,
        "s_measure": mean.s_measure,
        "mean_e": float(mean.e_curve.mean()),
        "max_e": float(mean.e_curve.max()),
        "adaptive_e": mean.adaptive_e,
        "weighted_f": mean.weighted_f,
        "mae": mean.mae,
        "iou": mean.iou,
    }


def _count_quadrants(mask: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[quadrant, truth, level]"""
    cuts = []
    for profile in (truth.sum(1, dtype=np.int32), truth.sum(0, dtype=np.int32)):
        cuts.append(round(_mean(np.arange(len(profile)), profile.astype(np.int64))) + 1)
    counts = np.empty((4, 2, 256), np.int64)
    rows, columns = ((slice(cut), slice(cut, None)) for cut in cuts)
    for index, part in enumerate((down, across) for down in rows for across in columns):
        counts[index, 1] = _histogram(mask[part][truth[part]])
        counts[index, 0] = _histogram(mask[part]) - counts[index, 1]
    return counts


def _histogram(values: np.ndarray) -> np.ndarray:
    # Most of a mask is zero, and counting one value over and over is what bincount does worst.
    lit = values[values != 0]
    counts = np.bincount(lit, minlength=256)
    counts[0] = values.size - lit.size
    return counts


def _mean(values: np.ndarray, counts: np.ndarray) -> float:
    return float(values @ counts / max(counts.sum(), 1))


def _s_measure(levels: np.ndarray, counts: np.ndarray) -> float:
    outside, inside = counts.sum(0)
    share = inside.sum() / counts.sum()
    if share in (0, 1):
        return _mean(levels, inside) if share else 1 - _mean(levels, outside)
    objects = share * _evenness(levels, inside) + (1 - share) * _evenness(1 - levels, outside)
    regions = sum(part.sum() * _structure(levels, part) for part in counts) / counts.sum()
    return max(0.0, float(objects + regions) / 2)


def _evenness(values: np.ndarray, counts: np.ndarray) -> float:
    mean = _mean(values, counts)
    deviation = np.sqrt((values - mean) ** 2 @ counts / max(counts.sum() - 1, 1))
    return 2 * mean / (mean**2 + 1 + deviation + EPS)


def _structure(levels: np.ndarray, counts: np.ndarray) -> float:
    """SSIM between mask and truth in one quadrant."""
    mask_mean, truth_mean = _mean(levels, counts.sum(0)), _mean(np.arange(2), counts.sum(1))
    mask_offsets, truth_offsets = levels - mask_mean, np.arange(2) - truth_mean
    agreement = 4 * mask_mean * truth_mean * (truth_offsets @ counts @ mask_offsets)
    spread = mask_offsets**2 @ counts.sum(0) + truth_offsets**2 @ counts.sum(1)
    scale = (mask_mean**2 + truth_mean**2) * spread
    return agreement / (scale + EPS) if agreement else float(scale == 0)


def _e_measure(counts: np.ndarray, marked_levels: np.ndarray) -> np.ndarray:
    """One value for each row of `marked_levels`, which says what counts as foreground."""
    size, true = counts.sum(), counts[1].sum()
    marked = counts.astype(float) @ marked_levels.T  # [truth, threshold]
    if true in (0, size):
        right = marked.sum(0) if true else size - marked.sum(0)
        return right / (size - 1 + EPS)
    total = np.zeros(len(marked_levels))
    for truth in (0, 1):
        for mark, pixels in ((1, marked[truth]), (0, counts[truth].sum() - marked[truth])):
            ours, theirs = mark - marked.sum(0) / size, truth - true / size
            total += pixels * (2 * ours * theirs / (ours**2 + theirs**2 + EPS) + 1) ** 2 / 4
    return total / (size - 1 + EPS)


def _bounds(region: np.ndarray, margin: int) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(region.any(axis)) for axis in (1, 0))
    return (
        slice(max(rows[0] - margin, 0), rows[-1] + margin + 1),
        slice(max(columns[0] - margin, 0), columns[-1] + margin + 1),
    )


def _weighted_f(mask: np.ndarray, truth: np.ndarray, levels: np.ndarray, darkest: int) -> float:
    if not truth.any():
        return 0.0
    # Away from both the truth and the mask there is no error to weigh.
    wrong = (mask > darkest if levels[darkest] == 0 else True) & ~truth
    box = _bounds(truth | wrong, BLUR_RADIUS)
    mask, truth, wrong = mask[box], truth[box], wrong[box]
    nearest = ndimage.distance_transform_edt(~truth, return_distances=False, return_indices=True)

    rows, columns = np.nonzero(wrong)
    distances = np.hypot(nearest[0][wrong] - rows, nearest[1][wrong] - columns)
    false_alarms = (levels[mask[wrong]] * (2 - np.exp2(-distances / 5))).sum()

    near = _bounds(truth, BLUR_RADIUS)
    errors = (1 - levels).astype(np.float32)[mask[nearest[0][near], nearest[1][near]]]
    blurred = ndimage.gaussian_filter(errors, BLUR_SIGMA, mode="constant", radius=BLUR_RADIUS)
    missed = np.minimum(errors, blurred)[truth[near]]
    recall = 1 - missed.mean(dtype=float)
    hits = recall * missed.size
    precision = hits / (hits + false_alarms + EPS)
    return float(2 * recall * precision / (recall + precision + EPS))
