"""Reading a photograph and writing its mask, on one thread. Arguments, if any: PHOTO MASK"""

import io
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.baselines import load
from benchmarks.common import DEVICE, ON_GPU, milliseconds, row, table
from rise_fast import ops
from rise_fast.inputs.listing import describe_file
from rise_fast.inputs.pictures import read_picture
from rise_fast.runs.encoding import png
from rise_fast.scenes import make_scene


def compare(path: Path, mask: np.ndarray) -> None:
    def ours() -> torch.Tensor:
        return ops.crop([read_picture(describe_file(str(path), "")).pixels.to(DEVICE)], None, 476)

    def default_png() -> bytes:
        Image.fromarray(mask).save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    table(f"{mask.shape[1]} x {mask.shape[0]}", "ms", "bytes")
    row("Pillow: decode and resize", milliseconds(lambda: load(path), 0.5), "")
    row("ours", milliseconds(ours, 0.5), "")
    if ON_GPU and find_spec("torchvision"):
        from torchvision.io import decode_jpeg, read_file

        contents = [read_file(str(path))] * 16
        row(
            "nvJPEG, decode only",
            milliseconds(lambda: decode_jpeg(contents, device=DEVICE)) / 16,
            "",
        )
    row("Pillow: default PNG", milliseconds(default_png, 0.5), len(default_png()))
    row("ours", milliseconds(lambda: png(mask), 0.5), len(png(mask)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    photo, truth = map(Image.open, sys.argv[1:]) if sys.argv[1:] else make_scene(0, (1024, 683))
    with tempfile.TemporaryDirectory() as scratch:
        for size in ((1024, 683), (4000, 3000)):
            photo.convert("RGB").resize(size).save(Path(scratch, "photo.jpg"), quality=92)
            compare(
                Path(scratch, "photo.jpg"),
                np.array(truth.convert("L").resize(size, Image.Resampling.NEAREST)),
            )
