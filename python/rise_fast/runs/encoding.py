"""Turns a result into the files and the record that a run stores for it."""

import io
import zlib
from typing import NamedTuple

import numpy as np
from PIL import Image

from rise_fast.errors import ImageError
from rise_fast.inputs.listing import Entry
from rise_fast.result import Result
from rise_fast.runs.manifest import Record
from rise_fast.storage import checksum


class Outcome(NamedTuple):
    record: Record
    files: dict[str, bytes]
    """By path within the run folder."""


def output_paths(entry: Entry, soft: bool) -> list[str]:
    return [f"{folder}/{entry.stem}.png" for folder in ("masks", "soft")[: 1 + soft]]


def png(values: np.ndarray) -> bytes:
    content = io.BytesIO()
    # Masks are runs of one value, for which this is both faster and smaller than the default.
    Image.fromarray(values).save(content, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return content.getvalue()


def labelled(result: Result, soft: bool) -> Outcome:
    entry = result.source
    assert isinstance(entry, Entry)
    mask = result.mask
    layers = [mask.view(np.uint8) * np.uint8(255)]
    if soft:
        layers.append((result.probability * 255 + 0.5).astype(np.uint8))
    paths = output_paths(entry, soft)
    files = dict(zip(paths, map(png, layers), strict=True))
    record = _about(entry, "ok") | dict(zip(("mask", "soft"), paths, strict=False))
    record |= {
        "height": result.size[0],
        "width": result.size[1],
        "confidence": round(result.confidence, 4),
        "area": round(int(np.count_nonzero(mask)) / mask.size, 5),
        "checksums": {path: checksum(content) for path, content in files.items()},
    }
    return Outcome(record, files)


def failed(entry: Entry, error: ImageError) -> Outcome:
    return Outcome(_about(entry, "failed") | {"error": error.cause}, {})


def _about(entry: Entry, status: str) -> Record:
    return {
        "image": entry.name,
        "status": status,
        "source": entry.path,
        "bytes": entry.size,
        "modified": entry.modified,
    }
