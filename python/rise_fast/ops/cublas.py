"""cuBLASLt's product with its bias, GELU, residual and quantisation in the same kernel.

torch loads this library but offers none of these for fp8, and apart each is another pass over
the activations. The numbers below are its ABI, from cublasLt.h and library_types.h.
"""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_float, c_int8, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

import torch
from torch import Tensor

from rise_fast.errors import RiseError

FORMATS = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 14, torch.float8_e4m3fn: 28}
COMPUTE_32F, ALLOCATION_FAILED = 68, 3
TRANSPOSE_A, EPILOGUE, BIAS_POINTER, D_SCALE_POINTER, FAST_ACCUM = 3, 7, 8, 20, 25
AUX_POINTER, AUX_STRIDE = 11, 12
WITH_BIAS, WITH_GELU, WITH_AUX = 4, 32, 128
WORKSPACE_BYTES = 32 << 20


def fused_product(
    rows: Tensor,
    weight: Tensor,
    bias: Tensor,
    scale: float,
    out: Tensor,
    *,
    add: bool = False,
    gelu: bool = False,
    out_scale: Tensor | None = None,
) -> Tensor:
    """Stores `scale * rows @ weight.T + bias` in `out`, or adds it. All are contiguous matrices.

    GELU is the tanh form. An fp8 `out` is multiplied by `out_scale` last.
    """
    # With an fp8 output, some GPUs have only the GELU for training, which also stores its input.
    stores_input = gelu and out.itemsize == 1
    attributes: dict[int, Any] = {
        TRANSPOSE_A: c_int32(1),
        EPILOGUE: c_int32(WITH_BIAS | WITH_GELU * gelu | WITH_AUX * stores_input),
        BIAS_POINTER: _address(bias),
    }
    if stores_input:
        unread = torch.empty_like(out, dtype=bias.dtype)
        attributes |= {AUX_POINTER: _address(unread), AUX_STRIDE: c_int64(out.shape[1])}
    if weight.itemsize == 1:
        attributes[FAST_ACCUM] = c_int8(1)
    if out_scale is not None:
        attributes[D_SCALE_POINTER] = _address(out_scale)
    workspace = rows.new_empty(WORKSPACE_BYTES, dtype=torch.uint8)

    with torch.cuda.device(rows.device), ExitStack() as stack:

        def create(kind: str, *arguments: Any) -> c_void_p:
            _call(f"{kind}Create", byref(made := c_void_p()), *arguments)
            stack.callback(_call, f"{kind}Destroy", made)
            return made

        def layout(matrix: Tensor, dtype: torch.dtype) -> c_void_p:
            count, width = map(c_int64, matrix.shape)  # cuBLAS sees each matrix transposed
            return create("MatrixLayout", FORMATS[dtype], width, count, width)

        plan = create("MatmulDesc", COMPUTE_32F, FORMATS[torch.float32])
        for name, value in attributes.items():
            _call(
                "MatmulDescSetAttribute", plan, name, byref(value), c_size_t(ctypes.sizeof(value))
            )
        _call(
            "Matmul",
            _handle(rows.device),
            plan,
            byref(c_float(scale)),
            *(_address(weight), layout(weight, weight.dtype)),
            *(_address(rows), layout(rows, rows.dtype)),
            byref(c_float(add)),
            *(_address(out) if add else None, layout(out, bias.dtype)),
            *(_address(out), layout(out, out.dtype)),
            None,  # the library chooses the algorithm
            *(_address(workspace), c_size_t(WORKSPACE_BYTES)),
            c_void_p(torch.cuda.current_stream().cuda_stream),
        )
    return out


def _address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


@cache
def _library() -> ctypes.CDLL:
    # PyDLL keeps the GIL: these calls are far shorter than the wait to get it back.
    library = ctypes.PyDLL(f"libcublasLt.so.{str(torch.version.cuda).partition('.')[0]}")
    library.cublasLtGetStatusString.restype = ctypes.c_char_p
    return library


@cache
def _handle(_: torch.device) -> c_void_p:
    _call("Create", byref(handle := c_void_p()))
    return handle


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cublasLt{name}")(*arguments):
        cause = _library().cublasLtGetStatusString(status).decode()
        if status == ALLOCATION_FAILED:
            raise torch.OutOfMemoryError(cause)
        raise RiseError(f"cublasLt{name} failed: {cause}. Precision fp32 does not use it")
