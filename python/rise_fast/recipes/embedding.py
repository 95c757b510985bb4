"""Runs the backbone, and keeps what fitting computed until labelling needs it."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

from rise_fast.backbone import Backbone
from rise_fast.stopwatch import Stopwatch

type Keys = Sequence[Hashable | None]


class Embedder:
    """What has a key is stored while `keeping`, and handed over once that has ended.

    Features beyond the budget are not kept, and are computed again.
    """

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

    def __call__(self, pixels: Tensor, keys: Keys) -> Tensor:
        return self.once(self._features, pixels, keys)

    def _features(self, pixels: Tensor) -> Tensor:
        with self._clock.stage("backbone", pixels.device):
            return self.backbone(pixels)

    def once(self, compute: Callable[[Tensor], Tensor], inputs: Tensor, keys: Keys) -> Tensor:
        """`compute(inputs)`, but for the rows that were kept earlier."""
        # Rows go by their places: making or freeing a tensor for each gives the GIL away.
        placed = zip(range(len(inputs)), keys, strict=True)
        missing = [place for place, key in placed if key not in self._kept]
        if len(missing) == len(keys):
            batch = compute(inputs)
        else:
            rows = [inputs[place] for place in missing]
            computed = iter(compute(torch.stack(rows)) if rows else ())
            batch = torch.stack(
                [self._kept[key] if key in self._kept else next(computed) for key in keys]
            )

        for place, key in zip(range(len(batch)), keys, strict=True):
            if not self.keeping and key in self._kept:
                self.kept_bytes -= self._kept.pop(key).nbytes
            elif self.keeping and key is not None and key not in self._kept:
                self._keep(key, batch[place])
        return batch

    def _keep(self, key: Hashable, row: Tensor) -> None:
        if self.kept_bytes + row.nbytes <= self.budget_bytes:
            self._kept[key] = row.clone()  # a view would hold its whole batch
            self.kept_bytes += row.nbytes
