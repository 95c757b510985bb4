"""Several prototypes from each side of a picture, so that a small folder fills a library too."""

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast.ops import Mined

# A side's patches, ranked by their likeness to the other side. The published rule takes one near
# the top; those above the first of these quantiles are mostly on the wrong side.
QUANTILES = (0.95, 0.5)


def spread_prototypes(features: Tensor, mined: Mined, count: int) -> tuple[Tensor, Tensor]:
    """(images, 2 sides, count, width) unit rows, and (images, 2 sides) the patch of each last."""
    inside = mined.mask.flatten(1)
    sides = torch.stack([inside, ~inside], 1)
    ranked = torch.where(sides, mined.crossing.flatten(1)[:, None], torch.inf).argsort(stable=True)
    quantiles = torch.linspace(*QUANTILES, count, device=features.device)
    patches = ranked.gather(2, (quantiles * (sides.sum(2, keepdim=True) - 1).clamp_min(0)).long())
    images = torch.arange(len(features), device=features.device)[:, None, None]
    picked = features.flatten(1, 2)[images, patches]
    return functional.normalize(picked.float(), dim=-1), patches[..., -1]
