"""Segmentation masks from unlabelled photographs. Start with `Labeler`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rise_fast.errors import ImageError, RiseError, RiseWarning
from rise_fast.settings import Settings

if TYPE_CHECKING:
    from rise_fast import ops
    from rise_fast.jobs.bench import bench
    from rise_fast.jobs.evaluate import evaluate
    from rise_fast.jobs.export import export
    from rise_fast.jobs.export_onnx import export_onnx
    from rise_fast.jobs.label import fit, label, predict
    from rise_fast.jobs.train import train
    from rise_fast.labeler import Labeler
    from rise_fast.library import Library
    from rise_fast.result import Result
    from rise_fast.student import Student

__version__ = "0.1.0"
__all__ = [
    "ImageError",
    "Labeler",
    "Library",
    "Result",
    "RiseError",
    "RiseWarning",
    "Settings",
    "Student",
    "bench",
    "evaluate",
    "export",
    "export_onnx",
    "fit",
    "label",
    "ops",
    "predict",
    "train",
]

# Importing torch takes over a second, which `--help` and `eval` should not pay.
_HOMES = {
    "Labeler": "labeler",
    "Library": "library",
    "Result": "result",
    "Student": "student",
    "bench": "jobs.bench",
    "evaluate": "jobs.evaluate",
    "export": "jobs.export",
    "export_onnx": "jobs.export_onnx",
    "fit": "jobs.label",
    "label": "jobs.label",
    "predict": "jobs.label",
    "train": "jobs.train",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("rise_fast.ops")
    if name in _HOMES:
        return getattr(import_module(f"rise_fast.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rise_fast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
