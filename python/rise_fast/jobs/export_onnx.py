"""`export-onnx`: a backbone or a student as an ONNX file."""

from pathlib import Path

from rise_fast import onnx_files
from rise_fast.backbone import onnx_runtime
from rise_fast.backbone.checkpoint import Checkpoint
from rise_fast.errors import RiseError
from rise_fast.recipes import Refined
from rise_fast.settings import StrPath
from rise_fast.student.network import OnBytes
from rise_fast.student.weights import load_student


def export_onnx(
    destination: StrPath,
    *,
    backbone: StrPath | None = None,
    model: StrPath | None = None,
    precision: str = "fp32",
) -> float:
    """Writes the file if it agrees with torch, and returns its relative error."""
    if precision not in onnx_runtime.FORMATS:
        raise RiseError(f"an export is fp32 or fp16, not {precision}")
    if model is None:
        checkpoint = Checkpoint(str(backbone or Refined.defaults["backbone"]))
        return onnx_runtime.export(checkpoint, precision, Path(destination))
    if backbone is not None:
        raise RiseError("export a backbone or a model, not both")
    network, side = load_student(Path(model))
    details = {"student": network.encoder_name, "precision": precision}
    dtype = onnx_runtime.FORMATS[precision]
    return onnx_files.export(OnBytes(network), side, dtype, "logits", details, Path(destination))
