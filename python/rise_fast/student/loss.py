"""SINet-V2's published loss."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

EDGE_WINDOW = 31


def enlarged(maps: Tensor, side: int) -> Tensor:
    """A bilinear resize as two products. On a GPU the gradient of torch's own is an atomic sum."""
    identity = torch.eye(maps.shape[-1], device=maps.device)
    weights = functional.interpolate(identity[None], side, mode="linear")[0]
    return weights.T @ maps.float() @ weights


def structure_loss(maps: Sequence[Tensor], masks: Tensor) -> Tensor:
    """Cross-entropy and soft IoU, weighted towards the mask's edges, summed over the maps."""
    logits = torch.cat([enlarged(small, masks.shape[-1]) for small in maps], 1)
    reach = EDGE_WINDOW // 2
    nearby = functional.avg_pool2d(masks, (EDGE_WINDOW, 1), 1, (reach, 0))
    weights = 1 + 5 * (functional.avg_pool2d(nearby, (1, EDGE_WINDOW), 1, (0, reach)) - masks).abs()

    def total(values: Tensor) -> Tensor:
        return (values * weights).sum((2, 3))

    errors = functional.binary_cross_entropy_with_logits(
        logits, masks.expand_as(logits), reduction="none"
    )
    marked = logits.sigmoid()
    shared = total(marked * masks)
    iou = (shared + 1) / (total(marked + masks) - shared + 1)
    return (total(errors) / weights.sum((2, 3)) + 1 - iou).mean(0).sum()
