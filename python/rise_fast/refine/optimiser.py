"""AdamW on a one-cycle schedule. torch's classes for it take a second to import its compiler."""

from collections.abc import Sequence
from math import cos, pi

import torch
from torch import Tensor
from torch.optim.adamw import adamw

WARM_UP_SHARE = 0.1
FIRST_RATE, PEAK_RATE, LAST_RATE = 1.2e-4, 3e-3, 1.2e-8
MOMENTUM, MOMENTUM_AT_PEAK = 0.95, 0.85
WEIGHT_DECAY = 0.05


class OneCycle:
    def __init__(self, weights: list[Tensor], steps: int) -> None:
        self._weights, self._peak, self._last = weights, WARM_UP_SHARE * steps - 1, steps - 1
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._counts = [weight.new_zeros(()) for weight in weights]

    def step(self, number: int, gradients: Sequence[Tensor]) -> None:
        """Steps count from 0."""
        end, end_rate = (0, FIRST_RATE) if number <= self._peak else (self._last, LAST_RATE)
        height = (1 + cos(pi * (number - self._peak) / (end - self._peak))) / 2
        adamw(
            self._weights,
            [gradient.contiguous() for gradient in gradients],  # in the weights' layout
            self._means,
            self._squares,
            [],
            self._counts,
            fused=True,
            amsgrad=False,
            beta1=MOMENTUM + height * (MOMENTUM_AT_PEAK - MOMENTUM),
            beta2=0.999,
            lr=end_rate + height * (PEAK_RATE - end_rate),
            weight_decay=WEIGHT_DECAY,
            eps=1e-8,
            maximize=False,
        )
