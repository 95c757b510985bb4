"""CVAT's "Segmentation mask 1.1" archive."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rise_fast.errors import RiseError
from rise_fast.exports.items import Item
from rise_fast.inputs.listing import split_suffix
from rise_fast.runs.encoding import png
from rise_fast.storage import replacing

# Pascal VOC's colours deal the bits of a number out to the channels, highest bit first.
VOC_COLOURS = np.array(
    [
        [
            sum((number >> 3 * bit + channel & 1) << 7 - bit for bit in range(3))
            for channel in range(3)
        ]
        for number in range(255)  # 255 itself means "ignore"
    ],
    np.uint8,
)


def write(items: Iterable[Item], path: Path, class_name: str) -> None:
    if ":" in class_name or class_name == "background" or class_name.startswith("#"):
        raise RiseError(f"CVAT's label map cannot hold the class name {class_name!r}")
    stems = []
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("labelmap.txt", f"background:0,0,0::\n{class_name}:128,0,0::\n")
        for item in items:
            stems.append(stem := split_suffix(item.name)[0])
            if not stem.isprintable():
                raise RiseError(f"CVAT's list of pictures cannot hold the name {item.name!r}")
            for folder, last in (
                ("SegmentationClass", 1),
                ("SegmentationObject", len(VOC_COLOURS) - 1),
            ):
                archive.writestr(
                    f"{folder}/{stem}.png", png(VOC_COLOURS[item.instances.clip(0, last)])
                )
        archive.writestr(
            "ImageSets/Segmentation/default.txt", "".join(f"{stem}\n" for stem in stems)
        )
