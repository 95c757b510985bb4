"""Teaches the head in rounds. Each round learns from the clearest masks, and redraws them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple

import torch
from torch import Tensor

from rise_fast.devices import free_memory
from rise_fast.refine import levels
from rise_fast.refine.head import Head, train_head
from rise_fast.refine.looks import Looks

FEWEST_STEPS, MOST_STEPS = 100, 900
REDRAWN_MARGIN = 0.3
REDRAWN_AT_ONCE = 16  # on a GPU
WORKING_BYTES = 5e8  # a GPU that would have less left gets each step's features from the host


class Round(NamedTuple):
    clearest_share: float
    steps_per_lesson: float


@dataclass(frozen=True)
class Lesson:
    """One picture and its masks."""

    name: str
    looks: Looks
    masks: Tensor
    """(looks, side, side)"""
    clarity: float


def learn(
    lessons: Sequence[Lesson],
    rounds: Sequence[Round],
    draw: Callable[[Looks, Head], Tensor],
    device: torch.device,
    seed: int,
    progress: bool,
) -> Head:
    def train(now: Round) -> Head:
        ranked = sorted(lessons, key=lambda lesson: -lesson.clarity)
        best = ranked[: max(1, round(now.clearest_share * len(ranked)))]
        features = [look for lesson in best for look in lesson.looks.features[0]]
        if sum(look.nbytes for look in features) + WORKING_BYTES < free_memory(device):
            features = [look.to(device) for look in features]
        masks = [mask for lesson in best for mask in lesson.masks.to(device)]
        steps = min(max(round(now.steps_per_lesson * len(lessons)), FEWEST_STEPS), MOST_STEPS)
        return train_head(features, masks, steps, seed, progress)

    def redrawn(head: Head) -> Iterator[Lesson]:
        for group in batched(lessons, REDRAWN_AT_ONCE if device.type == "cuda" else 1):
            each = (lesson.looks.to(device) for lesson in group)
            looks = Looks(*map(torch.cat, zip(*each, strict=True)))
            maps = looks.blended_in_each(draw(looks, head))
            clarities = levels.stability(maps[:, 0], margin=REDRAWN_MARGIN).tolist()
            for lesson, masks, clarity in zip(group, maps > 0.5, clarities, strict=True):
                yield replace(lesson, masks=masks, clarity=clarity)

    # The caller may have switched gradients off either way.
    with torch.inference_mode(False), torch.enable_grad():
        head = train(rounds[0])
        for later in rounds[1:]:
            lessons = list(redrawn(head))
            head = train(later)
    return head
