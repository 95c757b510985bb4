"""Writes `report.html`: one file that opens from disk, and shows the least confident masks first.

The first page's pictures and the prototypes are embedded, so they survive a copy to another
machine. Later pages link to the pictures and masks where they lie, which costs the run nothing.
"""

import base64
import heapq
import io
import json
import os
from collections.abc import Iterable, Iterator
from importlib import resources
from typing import Any
from urllib.parse import quote

from PIL import Image

from rise_fast.concurrency import map_ahead
from rise_fast.errors import ImageError
from rise_fast.inputs.listing import describe_file
from rise_fast.inputs.pictures import read_picture
from rise_fast.runs.folder import RunFolder
from rise_fast.runs.manifest import Manifest, Record
from rise_fast.storage import replacing

PAGE = 48
MOST_LISTED, MOST_FAILURES = 100_000, 1_000
THUMBNAIL_SIDE, PATCH_SIDE = 360, 96
PATCH_CONTEXT = 11 / 34  # of the picture is shown around a prototype: eleven patches


def write_report(folder: RunFolder, records: Manifest, survey: dict[str, Any]) -> None:
    counts = {"ok": 0, "failed": 0}
    failures: list[list[str]] = []

    def rows() -> Iterator[tuple[float, str, str]]:
        for record in records:
            labelled = record["status"] == "ok"
            counts["ok" if labelled else "failed"] += 1
            if labelled:
                yield record["confidence"], record["image"], record["source"]
            elif len(failures) < MOST_FAILURES:
                failures.append([record["image"], record["error"]])

    listed = heapq.nsmallest(MOST_LISTED, rows())
    roots: dict[str, int] = {}
    images = [
        [name, confidence, roots.setdefault(source.removesuffix(name), len(roots))]
        for confidence, name, source in listed
    ]
    origins = [(records.find(item["image"]), item["places"]) for item in survey.get("origins", [])]
    data = {
        "page": PAGE,
        "counts": counts,
        "settings": folder.description()["settings"],
        "doubt": survey.get("doubt"),
        "histogram": survey.get("histogram"),
        "kept": survey.get("kept"),
        "failures": failures,
        "roots": [
            quote(os.fsencode(os.path.relpath(root, folder.path.resolve()))) for root in roots
        ],
        "images": images,
        "thumbnails": list(map_ahead(_thumbnail, (source for *_, source in listed[:PAGE]))),
        "prototypes": [pair for pair in map_ahead(_patches, origins) if pair],
    }
    # With no "<" in it, no name can end the script element.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    with replacing(folder.report_path, sole_writer=True) as file:
        file.write(template.replace("{{data}}", payload).encode())


def _small_picture(path: str) -> Image.Image | None:
    try:
        picture = read_picture(describe_file(path, path), least_side=THUMBNAIL_SIDE // 2)
    except ImageError:  # gone or changed since it was labelled
        return None
    return Image.fromarray(picture.pixels.numpy())


def _data_url(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def _thumbnail(path: str) -> str | None:
    if (picture := _small_picture(path)) is None:
        return None
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    return _data_url(picture)


def _patches(origin: tuple[Record | None, Iterable[list[float]]]) -> list[str]:
    """The picture's name, and a crop around each of its two prototypes."""
    record, places = origin
    picture = record and _small_picture(record["source"])
    if not record or not picture:
        return []
    crops, reach = [record["image"]], PATCH_CONTEXT / 2
    for x, y in places:
        edges = zip((x - reach, y - reach, x + reach, y + reach), picture.size * 2, strict=True)
        left, top, right, bottom = (edge * length for edge, length in edges)
        size, box = (PATCH_SIDE, PATCH_SIDE), (left, top, right, bottom)
        crop = picture.transform(size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR)
        crops.append(_data_url(crop))
    return crops
