"""An Ultralytics YOLO segmentation data set."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rise_fast.exports.items import Item, join, polygons
from rise_fast.inputs.decoding import opened, to_rgb, upright

ORIENTATION_TAG = 0x0112


def write(items: Iterable[Item], folder: Path, class_name: str) -> None:
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for item in items:
        picture, label = (
            folder / "images" / item.name,
            (folder / "labels" / item.name).with_suffix(".txt"),
        )
        for path in (picture, label):
            path.parent.mkdir(parents=True, exist_ok=True)
        _place_picture(item.source, picture)
        size = item.instances.shape[::-1]
        outlines = (np.clip(join(polygons(region)) / size, 0, 1) for region in item.regions())
        label.write_text(
            "".join(f"0 {' '.join(f'{v:.6f}' for v in path.flat)}\n" for path in outlines)
        )
    # JSON's quoting is YAML's too. With no `path`, the folders are found beside this file.
    names = json.dumps([class_name], ensure_ascii=False)
    (folder / "data.yaml").write_text(
        f"train: images\nval: images\nnc: 1\nnames: {names}\n", "utf-8"
    )


def _place_picture(source: str, path: Path) -> None:
    """A copy, never a link: Ultralytics rewrites JPEG files that it finds fault with."""
    with opened(source) as image:
        plain = image.mode == "RGB" and image.getexif().get(ORIENTATION_TAG, 1) == 1
        if not plain or path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            converted = to_rgb(upright(image))
            converted.save(path.with_suffix(".png"), compress_level=1)
            return
    shutil.copyfile(source, path)
