"""COCO's instance annotations."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from rise_fast.errors import import_extra
from rise_fast.exports.items import Item, polygons
from rise_fast.storage import replacing


def write(items: Iterable[Item], path: Path, class_name: str, as_polygons: bool) -> None:
    """Streams both lists, so that memory does not grow with the run."""
    head = {
        "info": {"description": "Model-labelled by rise-fast"},
        "licenses": [],
        "categories": [{"id": 1, "name": class_name, "supercategory": class_name}],
    }
    numbers = count(1)
    with replacing(path) as file, tempfile.TemporaryFile(dir=path.parent) as annotations:
        file.write(json.dumps(head).removesuffix("}").encode() + b', "images": [')
        for image_id, item in enumerate(items, 1):
            height, width = item.instances.shape
            image = {"id": image_id, "file_name": item.name, "height": height, "width": width}
            file.write(_element(image, image_id))
            for region in item.regions():
                about = {"id": next(numbers), "image_id": image_id, "category_id": 1, "iscrowd": 0}
                shape = _shape(region, as_polygons)
                annotations.write(_element(about | shape | {"score": item.confidence}, about["id"]))
        file.write(b'], "annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write(b"]}\n")


def _element(value: dict[str, Any], number: int) -> bytes:
    return (b",\n" if number > 1 else b"\n") + json.dumps(value, separators=(",", ":")).encode()


def _shape(region: np.ndarray, as_polygons: bool) -> dict[str, Any]:
    codec = import_extra("pycocotools.mask", "export")
    runs = codec.encode(np.asfortranarray(region, np.uint8))
    if as_polygons:
        segmentation: Any = [polygon.ravel().tolist() for polygon in polygons(region)]
    else:
        segmentation = runs | {"counts": runs["counts"].decode()}
    return {
        "segmentation": segmentation,
        "area": int(codec.area(runs)),
        "bbox": codec.toBbox(runs).tolist(),
    }
