"""Timing, tables and generated photographs."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import torch
from PIL import Image

from rise_fast.backbone.checkpoint import SHAPES
from rise_fast.concurrency import map_ahead
from rise_fast.devices import choose_device
from rise_fast.recipes import RECIPES
from rise_fast.scenes import make_scene
from tests.helpers import write_backbone

DEVICE = choose_device("auto")
ON_GPU = DEVICE.type == "cuda"
COMMAND = [sys.executable, "-m", "rise_fast"]
DISTINCT_PHOTOS = 32


def milliseconds(work: Callable[[], Any], seconds: float = 1.5) -> float:
    """The median of at least three calls, after a warm-up. A GPU's L2 cache is flushed between."""
    flush = torch.empty(128 << 20 if ON_GPU else 0, dtype=torch.uint8, device=DEVICE)
    times: list[float] = []
    warm_up = 5 if ON_GPU else 1
    while len(times) < warm_up + 3 or sum(times[warm_up:]) < seconds:
        flush.zero_()
        times.append(wall_seconds(work))
    return 1000 * median(times[warm_up:])


def wall_seconds(work: Callable[[], Any]) -> float:
    wait = torch.cuda.synchronize if ON_GPU else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def command_seconds(*arguments: Any, program: list[str] = COMMAND) -> float:
    line = [*program, *map(str, arguments)]
    return wall_seconds(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))


def random_backbone(recipe: str) -> str:
    """A checkpoint in the shape of the recipe's default, so that reading it counts too."""
    name = RECIPES[recipe].defaults["backbone"]
    folder = Path("build", f"random-{name}")
    if not (folder / "model.safetensors").exists():
        folder.parent.mkdir(exist_ok=True)
        write_backbone(folder, SHAPES[name])
    return str(folder)


def label_seconds(recipe: str, backbone: str, photos: Path, out: Path) -> float:
    return command_seconds("label", photos, out, "-q", "--recipe", recipe, "--backbone", backbone)


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def row(*cells: Any) -> None:
    text = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)


def photograph(seed: int, size: tuple[int, int]) -> Image.Image:
    """A generated scene, with its creature tinted so that even random weights find it."""
    picture, mask = make_scene(seed, size)
    picture.paste("magenta", mask=mask.point(lambda level: level // 2))
    return picture


def photo_folder(folder: Path, count: int, size: tuple[int, int] = (1024, 683)) -> Path:
    """JPEG files of generated scenes. Beyond the first few they are links to those."""
    folder.mkdir(parents=True)
    distinct = min(count, DISTINCT_PHOTOS if size[0] < 2000 else 4)
    paths = [folder / f"{index:07}.jpg" for index in range(count)]
    list(
        map_ahead(
            lambda seed: photograph(seed, size).save(paths[seed], quality=92), range(distinct)
        )
    )
    for index in range(distinct, count):
        paths[index].hardlink_to(paths[index % distinct])
    return folder
