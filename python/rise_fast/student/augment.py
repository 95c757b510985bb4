"""SINet-V2's published augmentation, on a whole batch on the device."""

from math import radians

import torch
from torch import Generator, Tensor
from torch.nn import functional

MOST_CROPPED = 30  # pixels of the original
TURN_CHANCE, MOST_TURN = 0.2, radians(15)
SPECKLE = 0.0015


def augment(samples: Tensor, sizes: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Pictures (images, 3, side, side) on 0..255, and masks (images, 1, side, side) on 0..1.

    `samples` is (images, side, side, 4) bytes, the mask last; `sizes` holds each original's width
    and height.
    """
    device = samples.device

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(
            len(samples), *shape, generator=generator, device=device
        )

    kept = (1 - uniform(0, MOST_CROPPED, 2) / sizes).clamp_min(0.5)
    kept[:, 0] *= torch.where(uniform(0, 1) < 0.5, -1, 1)
    angle = uniform(-MOST_TURN, MOST_TURN) * (uniform(0, 1) < TURN_CHANCE)
    # The turn is rigid in the original's proportions, not in the square's.
    cos, sin, aspect = angle.cos(), angle.sin(), sizes[:, 0] / sizes[:, 1]
    zero = torch.zeros_like(cos)
    turn = torch.stack([cos, -sin / aspect, zero, sin * aspect, cos, zero], 1).view(-1, 2, 3)
    planes = samples.permute(0, 3, 1, 2).float()
    grid = functional.affine_grid(kept[..., None] * turn, list(planes.shape), align_corners=False)
    pictures, masks = functional.grid_sample(planes, grid, align_corners=False).split(3, dim=1)

    for plain, low, high in (
        (torch.zeros_like, 0.5, 1.5),  # brightness
        (lambda now: _grey(now).mean((2, 3), keepdim=True), 0.5, 1.5),  # contrast
        (_grey, 0, 2),  # saturation
        (_blurred, 0, 3),  # sharpness
    ):
        pictures = torch.lerp(plain(pictures), pictures, uniform(low, high, 1, 1, 1)).clamp(0, 255)
    noise = uniform(0, 1, *masks.shape[1:])
    return pictures, torch.where(noise < SPECKLE, (noise < SPECKLE / 2).float(), masks / 255)


def _grey(pictures: Tensor) -> Tensor:
    red, green, blue = pictures.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _blurred(pictures: Tensor) -> Tensor:
    """Pillow's smoothing kernel: ones around a five."""
    return (
        9 * functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False) + 4 * pictures
    ) / 13
