"""The transformer's blocks on the CPU, with int8 products.

Weights have a scale for each output and activations one for each token. The products run without
them; `token_pass` applies both while it does everything else between two products.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rise_fast.backbone.network import Block
from rise_fast.ops.products import byte_product
from rise_fast.ops.transformer import Scaled, rounded_attention, token_pass


class QuantisedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.product, self.scales = byte_product(linear.weight)
        self.bias = linear.bias

    def forward(self, rows: Scaled, dtype: torch.dtype = torch.int8, **steps: Any) -> Scaled:
        """The product, finished by `token_pass` with these `steps`."""
        raw = self.product(rows.values)
        return token_pass(Scaled(raw, rows.scales), self.scales, self.bias, dtype, **steps)


class QuantisedBlock(nn.Module):
    def __init__(self, block: Block, carrier: torch.dtype) -> None:
        super().__init__()
        self.carrier, self.heads, self.eps = carrier, block.heads, block.norm.eps
        self.qkv, self.project, self.expand, self.contract = map(
            QuantisedLinear, (block.qkv, block.project, block.expand, block.contract)
        )

    def forward(self, normed: Scaled, stream: Tensor, unchanged: tuple[Tensor, Tensor]) -> Scaled:
        """Adds this block to `stream`, and returns it normalised for the next."""
        qkv = self.qkv(normed, self.carrier).values
        attended = rounded_attention(qkv.view(*stream.shape[:2], 3, self.heads, -1)).flatten(0, 1)
        rows = token_pass(Scaled(attended.contiguous()), *unchanged, torch.int8)
        rows = self.project(rows, stream=stream, norm_eps=self.eps)
        return self.contract(self.expand(rows, gelu=True), stream=stream, norm_eps=self.eps)


class QuantisedBlocks(nn.Module):
    """Stands in for a network's fp32 `blocks`. Tokens and attention travel as `carrier`."""

    def __init__(self, blocks: Sequence[Block], carrier: torch.dtype) -> None:
        super().__init__()
        self.eps = blocks[0].norm.eps
        self.blocks = nn.ModuleList(QuantisedBlock(block, carrier) for block in blocks)

    def forward(self, tokens: Tensor) -> Tensor:
        stream = torch.zeros_like(tokens, dtype=torch.float32)
        unchanged = stream.new_ones(tokens.shape[-1]), stream.new_zeros(tokens.shape[-1])
        normed = token_pass(
            Scaled(tokens.flatten(0, 1)), *unchanged, torch.int8, stream=stream, norm_eps=self.eps
        )
        for block in self.blocks:
            normed = block(normed, stream, unchanged)
        return stream.to(tokens.dtype)
