"""The transformer's blocks with 8-bit products: int8 on the CPU, fp8 on a GPU.

Weights have a scale for each output and activations one for each token. The products run without
them; `token_pass` applies both while it does everything else between two products.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rise_fast.backbone.network import Block
from rise_fast.ops.transformer import Scaled, attention, token_pass


class QuantisedLinear(nn.Module):
    weight: Tensor
    scales: Tensor
    bias: Tensor
    one: Tensor

    def __init__(self, linear: nn.Linear, dtype: torch.dtype, one_scale: bool = False) -> None:
        super().__init__()
        weight = linear.weight.detach()
        largest = weight.abs().amax() if one_scale else weight.abs().amax(1)
        scales = largest.clamp_min(1e-30) / (127 if dtype == torch.int8 else 448)
        weight = weight / scales[..., None]
        self.register_buffer(
            "weight", (weight.round() if dtype == torch.int8 else weight).to(dtype)
        )
        self.register_buffer("scales", scales)
        self.register_buffer(
            "bias", (linear.bias.bfloat16() if one_scale else linear.bias).detach()
        )
        self.register_buffer("one", scales.new_ones(()))

    def forward(self, rows: Scaled, dtype: torch.dtype, **steps: Any) -> Scaled:
        """The product, finished by `token_pass` with these `steps`."""
        if self.weight.dtype == torch.int8:
            raw = torch._int_mm(rows.values, self.weight.T)
        else:
            raw = self.scaled_product(rows.values, self.one)
        return token_pass(Scaled(raw, rows.scales), self.scales, self.bias, dtype, **steps)

    def scaled_product(self, rows: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
        return torch._scaled_mm(
            rows, self.weight.T, self.one, scale, bias, out_dtype=torch.bfloat16
        )


class QuantisedBlock(nn.Module):
    def __init__(self, block: Block, dtype: torch.dtype, carrier: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.carrier = dtype, carrier
        self.heads, self.eps = block.heads, block.norm.eps
        # With one scale, cuBLAS finishes the fp8 product itself and attention can follow at once.
        self.qkv = QuantisedLinear(block.qkv, dtype, one_scale=dtype != torch.int8)
        self.project = QuantisedLinear(block.project, dtype)
        self.expand = QuantisedLinear(block.expand, dtype)
        self.contract = QuantisedLinear(block.contract, dtype)

    def forward(self, normed: Scaled, stream: Tensor, unchanged: tuple[Tensor, Tensor]) -> Scaled:
        """Adds this block to `stream`, and returns it normalised for the next."""
        if self.dtype == torch.int8:
            qkv = self.qkv(normed, self.carrier).values
        else:
            qkv = self.qkv.scaled_product(normed.values, self.qkv.scales, self.qkv.bias)
        attended = attention(qkv.view(*stream.shape[:2], 3, self.heads, -1)).flatten(0, 1)
        rows = token_pass(Scaled(attended.contiguous()), *unchanged, self.dtype)
        rows = self.project(rows, self.dtype, stream=stream, norm_eps=self.eps)
        rows = self.expand(rows, self.dtype, gelu=True)
        return self.contract(rows, self.dtype, stream=stream, norm_eps=self.eps)


class QuantisedBlocks(nn.Module):
    """Stands in for a network's fp32 `blocks`. Tokens and attention travel as `carrier`."""

    def __init__(self, blocks: nn.Module, dtype: torch.dtype, carrier: torch.dtype) -> None:
        super().__init__()
        plain = [block for block in blocks.children() if isinstance(block, Block)]
        self.dtype, self.eps = dtype, plain[0].norm.eps
        self.blocks = nn.ModuleList(QuantisedBlock(block, dtype, carrier) for block in plain)

    def forward(self, tokens: Tensor) -> Tensor:
        stream = torch.zeros_like(tokens, dtype=torch.float32)
        unchanged = stream.new_ones(tokens.shape[-1]), stream.new_zeros(tokens.shape[-1])
        normed = token_pass(
            Scaled(tokens.flatten(0, 1)), *unchanged, self.dtype, stream=stream, norm_eps=self.eps
        )
        for block in self.blocks:
            normed = block(normed, stream, unchanged)
        return stream.to(tokens.dtype)
