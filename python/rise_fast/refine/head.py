"""A small network that learns the folder's objects from the recipe's own clearest drafts.

What the drafts get wrong differs from picture to picture and what they get right does not, so the
head comes out better than its lessons. It also predicts seven times finer than a patch.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from rise_fast.devices import computing_in, float_format
from rise_fast.graphs import Graphed
from rise_fast.progress import track
from rise_fast.refine.optimiser import OneCycle

CHANNELS = 64
BATCH = 8


class Head(nn.Module):
    """(images, grid, grid, width) features to (images, grid * scale, grid * scale) logits."""

    def __init__(self, width: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.narrow = nn.Linear(width, CHANNELS)
        self.context = nn.Linear(2 * CHANNELS, CHANNELS)
        self.mixers = nn.ModuleList(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(2))
        self.widen = nn.Conv2d(CHANNELS, scale**2, 1)

    def forward(self, features: Tensor) -> Tensor:
        # Less the picture's mean, a patch says how it differs from its own surroundings.
        hidden = functional.linear(features, self.narrow.weight)
        hidden = hidden - hidden.mean((1, 2), keepdim=True) + self.narrow.bias
        summary = torch.cat([hidden.mean((1, 2)), hidden.amax((1, 2))], -1)
        hidden = functional.gelu(hidden + self.context(summary)[:, None, None]).permute(0, 3, 1, 2)
        for mixer in self.mixers:
            hidden = hidden + functional.gelu(mixer(hidden))
        return functional.pixel_shuffle(self.widen(hidden), self.scale)[:, 0]

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Self:
        with torch.device("meta"):
            head = cls(weights["narrow.weight"].shape[1], round(len(weights["widen.bias"]) ** 0.5))
        head.load_state_dict(weights, assign=True)
        return head.requires_grad_(False)


def train_head(
    features: Sequence[Tensor], masks: Sequence[Tensor], steps: int, seed: int, progress: bool
) -> Head:
    """Trains a new head on (grid, grid, width) features, on the device of their boolean masks."""
    device = masks[0].device
    generator = torch.Generator().manual_seed(seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        head = Head(features[0].shape[-1], len(masks[0]) // len(features[0])).to(device)
    weights: list[Tensor] = list(head.parameters())
    optimiser = OneCycle(weights, steps)
    dtype = float_format("auto", device)

    @Graphed
    def gradients(inputs: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
        with computing_in(dtype, device):
            logits = head(inputs.to(dtype))
        return torch.autograd.grad(_loss(logits.float(), targets.float()), weights)

    for step in track(range(steps), "Training", steps, progress, "step"):
        chosen = torch.randperm(len(features), generator=generator)[:BATCH].tolist()
        batch = (torch.stack([items[i] for i in chosen]).to(device) for items in (features, masks))
        optimiser.step(step, gradients(*batch))
    return head.requires_grad_(False)


def _loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy, and a soft IoU so that a small object counts as much as a large one."""
    marked = logits.sigmoid()
    shared = (marked * masks).sum((1, 2))
    iou = (shared + 1) / ((marked + masks).sum((1, 2)) - shared + 1)
    return functional.binary_cross_entropy_with_logits(logits, masks) + 1 - iou.mean()
