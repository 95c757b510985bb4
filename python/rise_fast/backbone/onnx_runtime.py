"""Backbones as ONNX files."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path

import torch

from rise_fast import onnx_files
from rise_fast.backbone.checkpoint import Checkpoint, Identity
from rise_fast.errors import RiseError

FORMATS = {"fp32": torch.float32, "fp16": torch.float16}


class Exported:
    """A file that `export` wrote. It carries the fingerprint of its weights, so libraries match."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        metadata = onnx_files.read_metadata(path)
        onnx_files.FORMAT.check(path, metadata)
        details = json.loads(metadata["details"])
        if "backbone" not in details:
            raise RiseError(f"{path} holds a student, not a backbone")
        self.identity = replace(Identity(**details["backbone"]), name=str(self.path))
        self.precision = details["precision"]

    def session(self, device: torch.device) -> onnx_files.Session:
        shape = self.identity.grid, self.identity.grid, self.identity.width
        return onnx_files.Session(self.path, device, shape)


def export(checkpoint: Checkpoint, precision: str, path: Path) -> float:
    # The file is made to be passed on, so it does not say where the weights lay.
    identity = replace(checkpoint.identity, name=Path(checkpoint.identity.name).name)
    details = {"backbone": asdict(identity), "precision": precision}
    return onnx_files.export(
        checkpoint.network(), identity.side, FORMATS[precision], "features", details, path
    )


def cached_export(checkpoint: Checkpoint, precision: str) -> Exported:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rise-fast")
    path = (
        cache / f"{checkpoint.identity.fingerprint}-{precision}-v{onnx_files.FORMAT.version}.onnx"
    )
    if not path.exists():
        export(checkpoint, precision, path)
    return Exported(path)


def choose_precision(name: str, device: torch.device, source: Checkpoint | Exported) -> str:
    if isinstance(source, Exported):
        if name not in ("auto", source.precision):
            raise RiseError(f"{source.path} was exported in {source.precision}, not {name}")
        return source.precision
    if name == "auto":
        return "fp16" if device.type == "cuda" else "fp32"
    if name not in FORMATS:
        raise RiseError(f"the ONNX runtime takes fp32 or fp16, not {name}")
    return name
