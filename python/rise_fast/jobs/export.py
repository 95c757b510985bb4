"""`export`: a run's masks for other tools."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from rise_fast.concurrency import map_ahead
from rise_fast.errors import RiseError
from rise_fast.exports import coco, cvat, yolo
from rise_fast.exports.items import Item
from rise_fast.inputs.masks import FOREGROUND_ABOVE, read_mask
from rise_fast.progress import track
from rise_fast.runs.encoding import png
from rise_fast.runs.folder import RunFolder
from rise_fast.runs.manifest import Record
from rise_fast.settings import ExportSettings, StrPath

SINGLE_FILES = {"coco": "annotations.json", "cvat": "annotations.zip"}


def export(run: StrPath, destination: StrPath, *, progress: bool = False, **options: Any) -> Path:
    """Returns the file or folder written, which must not be there yet.

    `options` are those of `ExportSettings`. A mask that was edited is exported as edited.
    """
    settings, folder, path = ExportSettings(**options), RunFolder(run), Path(destination)
    if (name := SINGLE_FILES.get(settings.format)) and path.suffix.lower() != Path(name).suffix:
        path /= name
    if path.exists() and (name or not path.is_dir() or any(path.iterdir())):
        raise RiseError(f"will not overwrite {path}. Remove it, or choose another destination")

    def item(record: Record) -> Item:
        mask = read_mask(folder.path / record["mask"]) > FOREGROUND_ABOVE
        apart = settings.instances == "component"
        instances = ndimage.label(mask, np.ones((3, 3)))[0] if apart else mask.view(np.uint8)
        return Item(record["image"], record["source"], record["confidence"], instances)

    records = folder.labelled(settings.min_confidence)
    if (first := next(records, None)) is None:
        raise RiseError(f"{run} has no mask with a confidence of {settings.min_confidence} or more")
    items = track(map_ahead(item, chain([first], records)), "Exporting", None, progress)
    if settings.format == "coco":
        coco.write(items, path, settings.class_name, settings.polygons)
    elif settings.format == "cvat":
        cvat.write(items, path, settings.class_name)
    else:
        with _appearing_whole(path) as partial:
            if settings.format == "yolo":
                yolo.write(items, partial, settings.class_name)
            else:
                _write_ones(items, partial)
    return path


def _write_ones(items: Iterable[Item], folder: Path) -> None:
    for item in items:
        path = (folder / item.name).with_suffix(".png")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png((item.instances > 0).view(np.uint8)))


@contextmanager
def _appearing_whole(path: Path) -> Iterator[Path]:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=path.parent) as scratch:
        (partial := Path(scratch, "export")).mkdir()
        yield partial
        partial.rename(path)
