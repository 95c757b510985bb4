"""Pixels to patch features: a DINO network, at a chosen precision, on torch or ONNX Runtime."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from rise_fast.backbone import onnx_runtime
from rise_fast.backbone.checkpoint import Checkpoint, Identity, is_short_name
from rise_fast.backbone.precisions import at_precision, choose_precision
from rise_fast.graphs import Graphed
from rise_fast.settings import StrPath

__all__ = ["Backbone", "Identity"]


class Backbone:
    """The network is loaded on first use; its identity is known at once."""

    def __init__(
        self, name: StrPath, device: torch.device, precision: str = "auto", runtime: str = "torch"
    ) -> None:
        self.device = device
        is_file = Path(name).is_file() and not is_short_name(str(name))
        exported = is_file or Path(name).suffix.lower() == ".onnx"
        self._source = onnx_runtime.Exported(Path(name)) if exported else Checkpoint(str(name))
        self.identity = self._source.identity
        self.runtime = "onnx" if exported else runtime
        self._asked_precision = precision

    @cached_property
    def precision(self) -> str:
        if self.runtime == "onnx":
            return onnx_runtime.choose_precision(self._asked_precision, self.device, self._source)
        return choose_precision(self._asked_precision, self.device, self.identity.width)

    def __call__(self, pixels: Tensor) -> Tensor:
        """(images, side, side, 3) bytes to (images, grid, grid, width), in fp32 or else fp16."""
        # On the CPU one image's activations stay in the cache, and a batch's do not.
        parts = pixels.split(1) if pixels.is_cpu else [pixels]
        with torch.no_grad():
            features = [self._network(part) for part in parts]
        joined = features[0] if len(features) == 1 else torch.cat(features)
        return joined if self.precision == "fp32" else joined.half()

    @cached_property
    def _network(self) -> Callable[[Tensor], Tensor]:
        source = self._source
        if isinstance(source, onnx_runtime.Exported):
            return source.session(self.device)
        if self.runtime == "onnx":
            return onnx_runtime.cached_export(source, self.precision).session(self.device)
        return Graphed(at_precision(source.network(self.device), self.precision, self.device))
