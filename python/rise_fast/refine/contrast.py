"""What a picture says by itself, without a library: its border mostly shows surroundings."""

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast.ops.products import product

NEAREST = 12
OWN = 2  # on the border, a patch's nearest are itself and its neighbour


def arch_of(grids: Tensor) -> Tensor:
    """The top and side borders' patches. Objects often run out of a picture's bottom."""
    return torch.cat([grids[:, 0], grids[:, 1:, 0], grids[:, 1:, -1]], 1)


def border_contrast(features: Tensor) -> Tensor:
    """(images, rows, columns): one minus each patch's cosine to its nearest on the border."""
    unit = functional.normalize(features.float() if features.is_cpu else features, dim=-1, eps=1e-4)
    patches, border = unit.flatten(1, 2), arch_of(unit)
    if features.is_cpu:
        cosines = torch.stack([product(*pair) for pair in zip(patches, border, strict=True)])
    else:
        cosines = patches @ border.mT
    return 1 - cosines.topk(NEAREST).values[..., OWN:].float().mean(-1).view(features.shape[:3])
