"""Pictures and backbones that tests and benchmarks make for themselves."""

import json
import sys
import sysconfig
from itertools import product

import numpy as np
import torch
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from rise_fast.backbone.network import Architecture, VisionTransformer

COMMAND = [sys.executable, "-m", "rise_fast"]
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def blob(seed, size=(160, 120)):
    """A red ellipse on noisy green, and its boolean mask."""
    random = np.random.default_rng(seed)
    centre, radii = random.uniform(0.4, 0.6, 2) * size, random.uniform(0.17, 0.28, 2) * size
    shape = Image.new("1", size)
    ImageDraw.Draw(shape).ellipse([*(centre - radii), *(centre + radii)], 1)
    mask = np.array(shape)
    colours = np.array([[50, 150, 70], [210, 50, 50]]) + random.integers(-20, 20, (2, 3))
    pixels = colours[mask.astype(int)] + random.integers(-25, 25, (*mask.shape, 3))
    return Image.fromarray(pixels.astype(np.uint8)), mask


def write_photos(folder, count, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + count):
        blob(seed)[0].save(folder / f"{seed:03}.png")
    return folder


def write_tiny_backbone(folder, seed=0, width=64):
    return write_backbone(folder, Architecture(width, 1, 1, width), seed)


def write_backbone(folder, shape, seed=0):
    """A checkpoint of random weights."""
    width = shape.width
    config = {
        "model_type": "dinov2",
        "hidden_size": width,
        "num_hidden_layers": shape.depth,
        "num_attention_heads": shape.heads,
        "mlp_ratio": shape.hidden // width,
        "patch_size": 14,
        "layer_norm_eps": 1e-6,
    }
    generator = torch.Generator().manual_seed(seed)

    def noise(*shape):
        return 0.02 * torch.randn(shape, generator=generator)

    weights = {
        "embeddings.cls_token": noise(1, 1, width),
        "embeddings.position_embeddings": noise(1, 37**2 + 1, width),
        "embeddings.patch_embeddings.projection.weight": noise(width, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": 25 * noise(width),
    }
    blocks = [f"encoder.layer.{index}" for index in range(shape.depth)]
    parts = "attention.query", "attention.key", "attention.value", "output.dense"
    sizes = {f"attention.{part}": (width, width) for part in parts}
    sizes |= {"mlp.fc1": (shape.hidden, width), "mlp.fc2": (width, shape.hidden)}
    for block, (name, size) in product(blocks, sizes.items()):
        weights |= {f"{block}.{name}.weight": noise(*size), f"{block}.{name}.bias": noise(size[0])}
    for name in ["layernorm", *(f"{block}.norm{n}" for block, n in product(blocks, (1, 2)))]:
        weights |= {f"{name}.weight": 1 + noise(width), f"{name}.bias": noise(width)}
    for block, number in product(blocks, (1, 2)):
        weights[f"{block}.layer_scale{number}.lambda1"] = (1 + noise(width)) / shape.depth
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
    return folder


def flags(options):
    return [
        str(item)
        for name, value in options.items()
        for item in (f"--{name.replace('_', '-')}", value)
    ]


def iou(one, other):
    return (one & other).sum() / (one | other).sum() if (one | other).any() else 1.0


def read(path):
    return np.array(Image.open(path).convert("L")) > 128


def records(run):
    lines = (run / "manifest.jsonl").read_bytes().splitlines()
    return {record["image"]: record for record in map(json.loads, lines)}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def rate_in_falling_order(run):
    """Gives a run's pictures the confidences 1, 0.9, 0.8 and so on."""
    rated = (
        record | {"confidence": 1 - place / 10}
        for place, record in enumerate(records(run).values())
    )
    (run / "manifest.jsonl").write_text("\n".join(map(json.dumps, rated)))


def busy_network():
    """A small network whose blocks, and not its embedding, decide the result; and its input."""
    torch.manual_seed(0)
    network = VisionTransformer(Architecture(128, 2, 2, 128), grid=3).requires_grad_(False)
    for block in network.blocks:
        block.project.weight *= 8
        block.contract.weight *= 8
    return network, torch.randint(256, (2, 42, 42, 3), dtype=torch.uint8)


def plain_attention(qkv):
    """`attention` in float64, for heads of width 64."""
    query, key, value = qkv.double().permute(2, 0, 3, 1, 4)
    return ((query @ key.mT / 8).softmax(-1) @ value).transpose(1, 2).flatten(2)


def plain_to_fp8(rows, factor, norm_eps=None):
    """`to_fp8` in torch."""
    values = rows.float()
    if norm_eps is not None:
        values = torch.nn.functional.layer_norm(values, values.shape[1:], eps=norm_eps)
    return (values * factor).to(torch.float8_e4m3fn)


def plain_product(rows, weight, bias, scale, out, add=False, gelu=False, out_scale=None):
    """`fused_product` in torch."""
    values = scale * rows.float() @ weight.float().T + bias + (out if add else 0)
    values = torch.nn.functional.gelu(values) if gelu else values
    return out.copy_(values if out_scale is None else values * out_scale)
