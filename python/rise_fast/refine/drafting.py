"""From the votes on both looks to a soft mask. Nothing here waits for a GPU."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast import ops
from rise_fast.refine import levels
from rise_fast.refine.contrast import border_contrast
from rise_fast.refine.head import Head
from rise_fast.refine.looks import Looks

CONTRAST_WEIGHT = 0.3
COLOUR_ROUNDS = 8
DRAFT_CUT, DRAFT_FLOOR, DRAFT_RADIUS = 0.72, 0.8, 5

CLARITY_MARGIN = 0.27
LEAST_CLARITY = 0.2  # below this a map is noise, and its mask is empty
BLANK_RANGE = 6  # grey levels


@dataclass(frozen=True)
class Drafter:
    without: Collection[str]

    def spread(self, features: Tensor, shares: Tensor) -> Tensor:
        """One look's vote, joined with what the picture says by itself."""
        if "diffusion" not in self.without:
            shares = shares + ops.diffuse(features - features.mean((1, 2), True), shares)
        maps = levels.stretch(shares)
        if "contrast" not in self.without:
            maps = maps + CONTRAST_WEIGHT * levels.stretch(border_contrast(features))
        return maps

    def draft(self, looks: Looks, votes: Tensor) -> Tensor:
        """Masks without the head, as each look sees them, to be cut at one half."""
        maps = looks.blended_in_each(self._smoothed(looks, votes))
        maps = levels.rescale(maps, *(level[:, None] for level in levels.two_levels(maps[:, 0])))
        relative = levels.relative_to_neighbours(maps, DRAFT_RADIUS, DRAFT_FLOOR)
        return ((relative - DRAFT_CUT) / (2 - 2 * DRAFT_CUT) + 0.5).clamp(0, 1)

    def drawn(self, looks: Looks, head: Head) -> Tensor:
        """The head's own map of each look."""
        maps = head(looks.features.flatten(0, 1).float()).sigmoid()
        return self._smoothed(looks, maps.unflatten(0, looks.features.shape[:2]))

    def finish(
        self, head: Head | None, head_weight: float, votes: Tensor, *seen: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The soft masks and their confidence. `seen` are the fields of `Looks`."""
        looks = Looks(*seen)
        soft = self.draft(looks, votes)[:, 0]
        if head is not None:
            drawn = looks.blended(self.drawn(looks, head), looks.pixels.shape[2])
            drafts = functional.interpolate(soft[:, None], scale_factor=2, mode="bilinear")
            soft = torch.lerp(drafts[:, 0], drawn, head_weight)
        clarity = clarity_of(soft, looks)
        present = clarity >= LEAST_CLARITY
        return soft * present[:, None, None], clarity * present

    def _smoothed(self, looks: Looks, maps: Tensor) -> Tensor:
        return looks.smoothed(maps, 0 if "colour" in self.without else COLOUR_ROUNDS)


def clarity_of(soft: Tensor, looks: Looks) -> Tensor:
    """A blank picture still has features, those of the patches' places, and they form a blob."""
    pixels = looks.pixels[:, 0].flatten(1, 2).mT.contiguous()
    shows_something = (pixels.amax(2) - pixels.amin(2)).amax(1) > BLANK_RANGE
    return levels.stability(soft, margin=CLARITY_MARGIN) * shows_something
