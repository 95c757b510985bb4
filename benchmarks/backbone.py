"""One view through the backbone, in each precision and runtime.

Arguments: backbones, or recipes for their own with random weights. By default both recipes.
"""

import sys
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch

from benchmarks.baselines import plain_backbone
from benchmarks.common import DEVICE, ON_GPU, milliseconds, random_backbone, row, table
from rise_fast.backbone import Backbone
from rise_fast.devices import fast_precisions, float_format, keep_freed_memory
from rise_fast.recipes import RECIPES
from rise_fast.scenes import make_scene


def has_onnx_runtime() -> bool:
    if not find_spec("onnxruntime"):
        return False
    return (
        not ON_GPU
        or "CUDAExecutionProvider" in import_module("onnxruntime").get_available_providers()
    )


if __name__ == "__main__":
    keep_freed_memory()
    batch = 48 if ON_GPU else 1
    pixels = (
        torch.from_numpy(np.array(make_scene(0, (476, 476))[0])).repeat(batch, 1, 1, 1).to(DEVICE)
    )
    table("backbone", "as", f"ms a view, batch {batch}", "batch 1", "cosine to fp32")
    expected = {}

    def report(name: str, how: str, network: torch.nn.Module) -> None:
        found = network(pixels[:1]).float()
        cosine = torch.cosine_similarity(found, expected.setdefault(name, found), dim=-1).mean()
        spent = milliseconds(lambda: network(pixels), 1) / batch
        row(
            name,
            how,
            spent,
            milliseconds(lambda: network(pixels[:1]), 0.3) if ON_GPU else spent,
            f"{cosine:.4f}",
        )

    asked = sys.argv[1:] or ["rise", "refined"]
    names = [random_backbone(name) if name in RECIPES else name for name in asked]
    for name in names:
        for precision in fast_precisions(DEVICE)[::-1]:
            report(name, precision, Backbone(name, DEVICE, precision))
        if has_onnx_runtime():
            report(name, "ONNX Runtime", Backbone(name, DEVICE, runtime="onnx"))
    for name in names:  # last, because it swaps the network's kernels for torch's
        for dtype in {torch.float32, float_format("auto", DEVICE)}:
            report(name, f"plain {dtype}", plain_backbone(name, dtype))
        if ON_GPU:
            compiled = plain_backbone(name, float_format("auto", DEVICE))
            for block in compiled.blocks:
                block.compile(dynamic=False)
            report(name, "plain, compiled", compiled)
