"""Writes a torch module as an ONNX file that has been checked, and runs such files."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rise_fast.errors import RiseError, import_extra
from rise_fast.storage import Format, replacing

FORMAT = Format("ONNX model", 1)
LARGEST_ERROR = {torch.float32: 1e-3, torch.float16: 5e-2}  # relative to torch in fp32
ELEMENT_TYPES = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16}


def export(
    module: nn.Module,
    side: int,
    dtype: torch.dtype,
    output: str,
    details: Mapping[str, Any],
    path: Path,
) -> float:
    """Exports an fp32 module that takes (batch, side, side, 3) bytes. Returns its error."""
    for package in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(package, "onnx")
    if path.exists():
        FORMAT.check(path, read_metadata(path))  # an earlier export is all that we replace
    coarse = torch.rand((3, 3, 24, 24), generator=torch.Generator().manual_seed(0))
    probe = (nn.functional.interpolate(coarse, side, mode="bilinear") * 255).byte()
    probe = probe.permute(0, 2, 3, 1).contiguous()
    with torch.no_grad():
        expected = module.eval()(probe[:1])

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            module.to(dtype),
            (probe[1:],),  # traced on a batch of two and checked on a batch of one
            input_names=["pixels"],
            output_names=[output],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this installation
    program.model.metadata_props.update(FORMAT.stamp | {"details": json.dumps(details)})
    content = program.model_proto.SerializeToString()

    found = Session(content, torch.device("cpu"), expected.shape[1:])(probe[:1])
    error = float((found.float() - expected).norm() / expected.norm())
    if not error <= LARGEST_ERROR[dtype]:
        raise RiseError(f"{path} was not written: the export differs from torch by {error:.2g}")
    with replacing(path) as file:
        file.write(content)
    return error


def read_metadata(path: Path) -> dict[str, str]:
    onnx = import_extra("onnx", "onnx")
    try:
        model = onnx.load(path, load_external_data=False, format="protobuf")
    except Exception as error:  # protobuf's own, among others
        raise RiseError(f"cannot read {path} as ONNX: {error}") from error
    return {entry.key: entry.value for entry in model.metadata_props}


class Session:
    """Runs a model with its input and output bound to torch's memory on `device`."""

    def __init__(self, model: Path | bytes, device: torch.device, shape: tuple[int, ...]) -> None:
        on_gpu = device.type == "cuda"
        runtime = import_extra("onnxruntime", "onnx-gpu" if on_gpu else "onnx")
        options = runtime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = torch.get_num_threads()
        # Spinning workers would take the cores from our kernels, which run next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        provider = "CUDAExecutionProvider" if on_gpu else "CPUExecutionProvider"
        settings = {"device_id": device.index, "use_tf32": 0} if on_gpu else {}
        providers = [(provider, settings)] if provider in runtime.get_available_providers() else []
        try:
            self._session = runtime.InferenceSession(model, options, providers or None)
        except Exception as error:  # the runtime's errors share no base class
            raise RiseError(f"ONNX Runtime cannot load the model: {error}") from error
        if provider not in self._session.get_providers():
            raise RiseError(
                "CUDA was asked for, but ONNX Runtime fell back to the CPU. Uninstall onnxruntime "
                'and run: pip install "rise-fast[onnx-gpu]". Or choose the device cpu'
            )
        self._session.disable_fallback()
        self._input, self._output = self._session.get_inputs()[0], self._session.get_outputs()[0]
        self._shape = shape

    def __call__(self, pixels: Tensor) -> Tensor:
        out = pixels.new_empty((len(pixels), *self._shape), dtype=ELEMENT_TYPES[self._output.type])
        binding = self._session.io_binding()
        pixels = pixels.contiguous()
        _bind(binding.bind_input, self._input.name, pixels)
        _bind(binding.bind_output, self._output.name, out)
        if pixels.is_cuda:  # the runtime has its own stream, and waits for it before it returns
            torch.cuda.current_stream(pixels.device).synchronize()
        try:
            self._session.run_with_iobinding(binding)
        except RuntimeError as error:
            if "Failed to allocate memory" in str(error):
                raise torch.OutOfMemoryError(str(error)) from error
            raise
        return out


def _bind(bind: Callable[..., None], name: str, tensor: Tensor) -> None:
    element = torch.empty(0, dtype=tensor.dtype).numpy().dtype
    device = tensor.device
    bind(name, device.type, device.index or 0, element, tuple(tensor.shape), tensor.data_ptr())
