"""DINOv2's vision transformer, for inference only.

Everything that is constant has been folded into the linear layers (see `folding`), so a block is
two plain norms, four products, attention and a GELU.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from rise_fast.ops.products import product
from rise_fast.ops.transformer import attention

# Pixels enter as (byte - 128) / 64, which every float format holds exactly.
PIXEL_CENTRE = 128.0
PIXEL_SCALE = 64.0


@dataclass(frozen=True)
class Architecture:
    width: int
    depth: int
    heads: int
    hidden: int
    patch: int = 14
    registers: int = 0
    norm_eps: float = 1e-6


class Linear(nn.Linear):
    def forward(self, tokens: Tensor) -> Tensor:
        return product(tokens, self.weight, self.bias)


class Block(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.norm = nn.LayerNorm(shape.width, shape.norm_eps, elementwise_affine=False)
        self.qkv = Linear(shape.width, 3 * shape.width)
        self.project = Linear(shape.width, shape.width)
        self.expand = Linear(shape.width, shape.hidden)
        self.contract = Linear(shape.hidden, shape.width)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.norm(tokens)).unflatten(-1, (3, self.heads, -1))
        tokens = tokens + self.project(attention(qkv))
        return tokens + self.contract(functional.gelu(self.expand(self.norm(tokens))))


class VisionTransformer(nn.Module):
    """Bytes (batch, side, side, 3) to patch features (batch, grid, grid, width)."""

    positions: Tensor
    prefix: Tensor

    def __init__(self, shape: Architecture, grid: int) -> None:
        super().__init__()
        self.shape = shape
        self.grid = grid
        self.embed = Linear(3 * shape.patch**2, shape.width)
        self.register_buffer("positions", torch.zeros(grid * grid, shape.width))
        self.register_buffer("prefix", torch.zeros(1 + shape.registers, shape.width))
        self.blocks: nn.Module = nn.Sequential(*(Block(shape) for _ in range(shape.depth)))
        self.norm = nn.LayerNorm(shape.width, shape.norm_eps)

    def forward(self, pixels: Tensor) -> Tensor:
        grid, patch = self.grid, self.shape.patch
        patches = pixels.reshape(-1, grid, patch, grid, patch * 3).transpose(2, 3)
        patches = patches.reshape(-1, grid * grid, 3 * patch**2).to(self.positions.dtype)
        tokens = self.embed((patches - PIXEL_CENTRE) / PIXEL_SCALE) + self.positions
        tokens = torch.cat([self.prefix.expand(tokens.shape[0], -1, -1), tokens], dim=1)
        return self.norm(self.blocks(tokens)[:, len(self.prefix) :]).unflatten(1, (grid, grid))
