"""Runs the backbone, and keeps what fitting computed until labelling needs it."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from rise_fast.backbone import Backbone
from rise_fast.stopwatch import Stopwatch


class Embedder:
    """Features beyond the budget are not kept, and are computed again."""

    def __init__(self, backbone: Backbone, clock: Stopwatch, budget_bytes: int) -> None:
        self.backbone, self._clock = backbone, clock
        self.budget_bytes = budget_bytes
        self.keeping = False
        self._kept: dict[Hashable, Tensor] = {}
        self.kept_bytes = 0

    @property
    def wants_keys(self) -> bool:
        return self.keeping or bool(self._kept)

    def forget(self) -> None:
        self._kept.clear()
        self.kept_bytes = 0

    def __call__(self, pixels: Tensor, keys: Sequence[Hashable | None]) -> Tensor:
        """A view with a key is looked up, and while `keeping` is stored, or else handed over."""
        found = [self._kept.get(key) for key in keys]
        missing = [index for index, features in enumerate(found) if features is None]
        if missing:
            with self._clock.stage("backbone", pixels.device):
                rest = (
                    pixels
                    if len(missing) == len(keys)
                    else torch.stack([pixels[i] for i in missing])
                )
                computed = self.backbone(rest)
            for index, features in zip(missing, computed, strict=True):
                found[index] = features
        complete = [features for features in found if features is not None]
        batch = computed if len(missing) == len(keys) else torch.stack(complete)

        for key, features in zip(keys, complete, strict=True):
            if not self.keeping and key in self._kept:
                self.kept_bytes -= self._kept.pop(key).nbytes
            elif self.keeping and key is not None and key not in self._kept:
                self._keep(key, features)
        return batch

    def _keep(self, key: Hashable, features: Tensor) -> None:
        if self.kept_bytes + features.nbytes <= self.budget_bytes:
            self._kept[key] = features.clone()  # a view would hold its whole batch
            self.kept_bytes += features.nbytes
