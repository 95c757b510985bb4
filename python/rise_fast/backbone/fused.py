"""The transformer's blocks on a GPU: four fused products, attention, and two plain norms.

In fp8 each tensor has one scale, known in advance. A normalised token has a fixed length, which
bounds all that a layer can make of it, so nothing is calibrated and no picture can overflow.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rise_fast.backbone.network import Block
from rise_fast.ops.cublas import fused_product
from rise_fast.ops.transformer import attention, attention_to_fp8, to_fp8

FP8 = torch.float8_e4m3fn
LARGEST = torch.finfo(FP8).max
HEADROOM = 1.15  # for the rounding of a product's two factors


def reach(linear: nn.Linear) -> Tensor:
    """The greatest magnitude of each output, over all normalised tokens."""
    return HEADROOM * linear.weight.norm(dim=1) * linear.in_features**0.5 + linear.bias.abs()


class FusedLinear(nn.Module):
    """Its inputs, which reach `input_reach` at most, arrive multiplied by `input_factor`."""

    weight: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear, dtype: torch.dtype, input_reach: Tensor) -> None:
        super().__init__()
        self.input_factor, weight_factor = (
            LARGEST / max(float(values.abs().max()), 1e-6) if dtype == FP8 else 1.0
            for values in (input_reach, linear.weight)
        )
        self.scale = 1 / (self.input_factor * weight_factor)
        self.register_buffer("weight", (linear.weight * weight_factor).to(dtype))
        self.register_buffer("bias", linear.bias.to(carrier_of(dtype)))

    def forward(self, rows: Tensor, out: Tensor | torch.dtype, **steps: Any) -> Tensor:
        if isinstance(out, torch.dtype):
            out = rows.new_empty((len(rows), len(self.weight)), dtype=out)
        return fused_product(rows, self.weight, self.bias, self.scale, out, **steps)


class FusedBlock(nn.Module):
    hidden_factor: Tensor | None

    def __init__(self, block: Block, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.heads, self.eps = dtype, block.heads, block.norm.eps
        normed = torch.tensor(block.qkv.in_features**0.5)
        self.qkv = FusedLinear(block.qkv, dtype, normed)
        # Attention only averages the values, and GELU only shrinks.
        self.project = FusedLinear(block.project, dtype, reach(block.qkv).chunk(3)[2])
        self.expand = FusedLinear(block.expand, dtype, normed)
        self.contract = FusedLinear(block.contract, dtype, reach(block.expand))
        factor = block.expand.weight.new_tensor(self.contract.input_factor)
        self.register_buffer("hidden_factor", factor if dtype == FP8 else None)

    def forward(self, tokens: Tensor) -> Tensor:
        """Adds to `tokens` in place."""
        stream = tokens.view(-1, tokens.shape[-1])
        qkv = self.qkv(self._normed(stream, self.qkv), stream.dtype)
        self.project(
            self._attended(qkv.view(*tokens.shape[:2], 3, self.heads, -1)), stream, add=True
        )
        normed = self._normed(stream, self.expand)
        hidden = self.expand(normed, self.dtype, gelu=True, out_scale=self.hidden_factor)
        self.contract(hidden, stream, add=True)
        return tokens

    def _attended(self, qkv: Tensor) -> Tensor:
        if self.dtype == FP8:
            return attention_to_fp8(qkv, self.project.input_factor)
        return attention(qkv).flatten(0, 1).contiguous()

    def _normed(self, stream: Tensor, taker: FusedLinear) -> Tensor:
        if self.dtype == FP8:
            return to_fp8(stream, taker.input_factor, self.eps)
        return functional.layer_norm(stream, stream.shape[1:], eps=self.eps)


def carrier_of(dtype: torch.dtype) -> torch.dtype:
    """The format of the tokens, and of attention."""
    return torch.float16 if dtype == FP8 else dtype
