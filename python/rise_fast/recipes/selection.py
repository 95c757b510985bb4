"""Chooses the pictures whose prototypes enter the library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

HISTOGRAM_BINS = 50
SHOWN_PROTOTYPES = 48


@dataclass(frozen=True)
class Find:
    """What mining took from one picture, on the CPU."""

    name: str
    similarity: float
    """The cosine between its two sides. NaN if it has no two sides."""
    prototypes: Tensor
    """(2 sides, count, width)"""
    places: Tensor
    """(2 sides, 2): where in the picture a prototype of each side lies, as x and y fractions."""
    flaw: float = 0.0
    """Counts against the picture as similarity does."""


def cut_for(scores: np.ndarray, rule: str) -> float:
    if rule == "peak":
        counts, edges = np.histogram(scores, HISTOGRAM_BINS)
        return float(edges[counts.argmax() : counts.argmax() + 2].mean())
    return float(np.median(scores)) if rule == "median" else float(scores.max()) + 1


def select(finds: Sequence[Find], rule: str) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """The foreground's and the background's prototypes, and an account of the choice."""
    scores = np.array([find.similarity + find.flaw for find in finds])
    counts, edges = np.histogram(scores, HISTOGRAM_BINS)
    # In a handful of pictures every bin is a peak, and the first of them would keep next to none.
    cut = cut_for(scores, "median" if rule == "peak" and counts.max() < 3 else rule)
    order = scores.argsort(kind="stable").tolist()
    kept = [finds[index] for index in order[: max(1, int((scores < cut).sum()))]]

    shown = kept[:: -(-len(kept) // SHOWN_PROTOTYPES)]
    account = {
        "kept": len(kept),
        "histogram": {"counts": counts.tolist(), "low": edges[0], "high": edges[-1], "cut": cut},
        "origins": [{"image": find.name, "places": find.places.tolist()} for find in shown],
    }
    foreground, background = torch.cat([find.prototypes for find in kept], dim=1)
    return foreground, background, account
