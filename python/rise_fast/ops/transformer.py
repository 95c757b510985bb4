"""The backbone's own kernels: attention, and what lies between two 8-bit products."""

from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from rise_fast.ops.backend import backend_for, cpu_features, cpu_level

_FASTEST_FIRST = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


def attention(qkv: Tensor) -> Tensor:
    """(images, tokens, 3, heads, head width) to (images, tokens, width)."""
    # torch has a fast bf16 kernel for AMX alone; without it ours is four times as fast.
    ours = "bf16" in cpu_features() and "amx" not in cpu_features()
    if ours and qkv.is_cpu and qkv.dtype == torch.bfloat16 and qkv.shape[-1] == 64:
        return _cpu_attention(qkv)
    query, key, value = qkv.permute(2, 0, 3, 1, 4)
    with sdpa_kernel(_FASTEST_FIRST, set_priority=True) if qkv.is_cuda else nullcontext():
        attended = torch.nn.functional.scaled_dot_product_attention(query, key, value)
    return attended.transpose(1, 2).flatten(2)


def rounded_attention(qkv: Tensor) -> Tensor:
    """`attention` on the CPU, for a result that will be rounded to 8 bits."""
    # With AVX-512, floats are as fast as our 16-bit integers.
    ours = cpu_level() == "avx2" and qkv.dtype == torch.float32 and qkv.shape[-1] == 64
    return _cpu_attention(qkv) if ours else attention(qkv)


def _cpu_attention(qkv: Tensor) -> Tensor:
    attended = qkv.new_empty((*qkv.shape[:2], qkv.shape[3] * 64))
    backend_for(qkv).run("attention", qkv.contiguous(), attended)
    return attended


class Scaled(NamedTuple):
    """Rows that stand for `values * scales[:, None]`."""

    values: Tensor
    scales: Tensor | None = None


def token_pass(
    raw: Scaled,
    column_scales: Tensor,
    bias: Tensor,
    dtype: torch.dtype,
    *,
    gelu: bool = False,
    stream: Tensor | None = None,
    norm_eps: float = 0.0,
) -> Scaled:
    """Scales a product back, adds its bias and stores it as `dtype`, on the CPU.

    In between comes GELU, or the row is added to `stream`, in place, and that is normalised.
    """
    out = torch.empty_like(raw.values, dtype=dtype)
    scales = bias.new_empty(len(out)) if dtype == torch.int8 else None
    backend = backend_for(out)
    backend.run("token_pass", *raw, column_scales, bias, stream, out, scales, gelu, norm_eps)
    return Scaled(out, scales)


def to_fp8(rows: Tensor, factor: float, norm_eps: float | None = None) -> Tensor:
    """fp16 rows times `factor`, on a GPU. With `norm_eps` they are normalised first."""
    out = rows.new_empty(rows.shape, dtype=torch.float8_e4m3fn)
    backend_for(rows).run("to_fp8", rows.contiguous(), out, factor, norm_eps)
    return out


def attention_to_fp8(qkv: Tensor, factor: float) -> Tensor:
    """`attention` on fp16, times `factor`, as (images * tokens, width), on a GPU."""
    images, tokens, _, heads, head_width = qkv.shape
    if head_width != 64 or not is_hopper(qkv.device):
        return to_fp8(attention(qkv).flatten(0, 1), factor)
    out = qkv.new_empty((images * tokens, heads * head_width), dtype=torch.float8_e4m3fn)
    backend_for(qkv).run("attention_to_fp8", qkv, out, factor)
    return out


@cache
def is_hopper(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0)
