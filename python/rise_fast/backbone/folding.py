"""Turns a DINO or DINOv2 checkpoint in the `transformers` layout into our network's weights."""

from collections.abc import Mapping
from math import isqrt

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast.backbone.network import PIXEL_CENTRE, PIXEL_SCALE, Architecture

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)

type Linear = tuple[Tensor, Tensor]

# A block's two norms and two MLP layers. The first DINO also has no layer scales.
V2_NAMES = ("norm1", "norm2", "mlp.fc1", "mlp.fc2")
V1_NAMES = ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense")


def fold(
    checkpoint: Mapping[str, Tensor], shape: Architecture, grid: int, device: torch.device | str
) -> dict[str, Tensor]:
    """The state of a `VisionTransformer` that computes what `checkpoint` does, in fp32."""

    def stored(name: str) -> Tensor:
        return checkpoint[name].to(device).float()

    def layer(name: str) -> Linear:
        return stored(f"{name}.weight"), stored(f"{name}.bias")

    layers = {
        "embed": _pixel_embedding(layer("embeddings.patch_embeddings.projection")),
        "norm": layer("layernorm"),
    }
    is_v1 = f"encoder.layer.0.{V1_NAMES[0]}.weight" in checkpoint
    for index in range(shape.depth):
        old, new = f"encoder.layer.{index}", f"blocks.{index}"
        parts = [layer(f"{old}.attention.attention.{part}") for part in ("query", "key", "value")]
        qkv = torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])
        norm1, norm2, expand, contract = (
            layer(f"{old}.{name}") for name in (V1_NAMES if is_v1 else V2_NAMES)
        )
        scales = [
            torch.ones(1, device=device) if is_v1 else stored(f"{old}.layer_scale{number}.lambda1")
            for number in (1, 2)
        ]
        layers |= {
            f"{new}.qkv": _after_affine(qkv, *norm1),
            f"{new}.project": _before_scale(layer(f"{old}.attention.output.dense"), scales[0]),
            f"{new}.expand": _after_affine(expand, *norm2),
            f"{new}.contract": _before_scale(contract, scales[1]),
        }

    positions = stored("embeddings.position_embeddings")[0]
    prefix = [stored("embeddings.cls_token")[0] + positions[:1]]
    if shape.registers:
        prefix.append(stored("embeddings.register_tokens")[0])
    state = {
        "prefix": torch.cat(prefix),
        "positions": _resized_positions(positions[1:], grid, shape.registers > 0),
    }
    for name, (weight, bias) in layers.items():
        state |= {f"{name}.weight": weight, f"{name}.bias": bias}
    return state


def _after_affine(linear: Linear, scale: Tensor, shift: Tensor) -> Linear:
    weight, bias = linear
    return weight * scale, bias + weight @ shift


def _before_scale(linear: Linear, scale: Tensor) -> Linear:
    weight, bias = linear
    return weight * scale[:, None], bias * scale


def _pixel_embedding(convolution: Linear) -> Linear:
    """The patch convolution as a product on channels-last pixels, normalisation included."""
    kernel, bias = convolution
    mean, deviation = (
        255 * kernel.new_tensor(values).repeat(kernel[0, 0].numel())
        for values in (IMAGENET_MEAN, IMAGENET_DEVIATION)
    )
    linear = kernel.permute(0, 2, 3, 1).flatten(1), bias
    return _after_affine(linear, PIXEL_SCALE / deviation, (PIXEL_CENTRE - mean) / deviation)


def _resized_positions(positions: Tensor, grid: int, has_registers: bool) -> Tensor:
    trained = isqrt(len(positions))
    if trained == grid:
        return positions
    planes = positions.T.reshape(1, -1, trained, trained)
    if has_registers:
        planes = functional.interpolate(planes, (grid, grid), mode="bicubic", antialias=True)
    else:
        # DINO resizes by this factor, which samples other points than a target size would.
        planes = functional.interpolate(planes, scale_factor=(grid + 0.1) / trained, mode="bicubic")
    return planes.flatten(2)[0].T.contiguous()
