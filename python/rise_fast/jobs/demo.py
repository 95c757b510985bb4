"""`demo`: the whole job on generated scenes."""

import io
from pathlib import Path
from typing import Any

from PIL import Image

from rise_fast.errors import RiseError
from rise_fast.jobs.evaluate import evaluate
from rise_fast.jobs.label import label
from rise_fast.jobs.summary import Summary
from rise_fast.scenes import make_scene
from rise_fast.settings import StrPath
from rise_fast.storage import replacing

SCENES = 12


def demo(out: StrPath, **options: Any) -> tuple[Summary, dict[str, Any]]:
    """Draws scenes into `out`, labels them with the smallest backbone, and scores the masks."""
    images, truth = Path(out, "scenes"), Path(out, "truth")
    for seed in range(SCENES):
        for folder, image in zip((images, truth), make_scene(seed), strict=True):
            _write_new(image, folder / f"scene-{seed:02}.png")
    options.setdefault("backbone", "dinov2-small")
    summary = label(images, out, **options)
    return summary, evaluate(out, truth)


def _write_new(image: Image.Image, path: Path) -> None:
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=1)
    if not path.exists():
        with replacing(path) as file:
            file.write(content.getvalue())
    elif path.read_bytes() != content.getvalue():
        raise RiseError(f"will not overwrite {path}. Choose another folder")
