"""`bench`: one machine, the same pictures, every labeller."""

import gc
import json
import traceback
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rise_fast.comparison.contenders import Contender, Maker, built_in, from_function
from rise_fast.comparison.measuring import measure
from rise_fast.comparison.presenting import plot, plot_format
from rise_fast.devices import choose_device, describe
from rise_fast.errors import RiseError, RiseWarning, WeightsError, import_extra
from rise_fast.inputs.listing import Listing, sample
from rise_fast.inputs.masks import FOREGROUND_ABOVE, fitted_to, read_mask
from rise_fast.inputs.pictures import read_picture
from rise_fast.progress import track
from rise_fast.scenes import make_scene
from rise_fast.settings import BenchSettings, StrPath
from rise_fast.storage import replacing


def bench(
    images: StrPath | None = None,
    *,
    labellers: Mapping[str, Callable[[np.ndarray], Any]] | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Compares labellers on `images`, or on generated scenes. `options` are `BenchSettings`.

    Each of your own `labellers` takes (height, width, 3) RGB bytes and returns a mask. One that
    fails costs only its own row, and is named in `failed`.
    """
    settings = BenchSettings(**options)
    device = choose_device(settings.device)
    _check_outputs(settings)
    pictures, truths = _pictures(images, settings)
    makers = built_in(settings, pictures)
    if unknown := set(settings.only or ()) - set(makers):
        raise RiseError(f"there is no labeller {min(unknown)}; there are {', '.join(makers)}")
    chosen = {
        name: make
        for name, make in makers.items()
        if settings.only is None or name in settings.only
    }
    if any("sam" in name or name == "student" for name in chosen):
        for module in ("transformers", "timm"):  # before the first measurement, not an hour later
            import_extra(module, "bench")
    chosen |= {name: from_function(function) for name, function in (labellers or {}).items()}

    rows, failed = {}, {}
    for name, make in track(chosen.items(), "Measuring", len(chosen), progress, "labeller"):
        try:
            rows[name] = measure(
                _made(name, make, settings.random_weights), pictures, truths, device
            )
        except Exception as error:  # the user's own code, or a model that does not fit in memory
            failed[name] = str(error) if isinstance(error, RiseError) else _located(error)
            warnings.warn(f"{name} was not measured: {failed[name]}", RiseWarning, stacklevel=2)
        gc.collect()
        torch.cuda.empty_cache()  # or the next would size its batches to what this one left
    if failed and not rows:
        raise RiseError("no labeller could be measured")
    comparison = {
        "device": describe(device),
        "images": len(pictures),
        "labellers": rows,
        "failed": failed,
    }
    if settings.json:
        with replacing(Path(settings.json)) as file:
            file.write(json.dumps(comparison, indent=2).encode())
    if settings.plot:
        plot(comparison, Path(settings.plot))
    return comparison


def _check_outputs(settings: BenchSettings) -> None:
    """Before the measuring, which may take an hour."""
    if settings.plot:
        plot_format(Path(settings.plot))
    for path in map(Path, filter(None, (settings.json, settings.plot))):
        if path.exists():
            raise RiseError(f"will not overwrite {path}")
        with replacing(path):
            pass
        path.unlink()


def _located(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}: {error}"


def _made(name: str, make: Maker, random: bool) -> Contender:
    try:
        return make(random)
    except WeightsError as error:
        warnings.warn(f"{name} is timed with random weights: {error}", RiseWarning, stacklevel=3)
        return make(True)


def _pictures(
    images: StrPath | None, settings: BenchSettings
) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
    if images is None:
        if settings.truth is not None:
            raise RiseError(f"give the pictures that the masks in {settings.truth} belong to")
        scenes = [make_scene(seed, (1024, 683)) for seed in range(settings.limit)]
        return [np.array(picture) for picture, _ in scenes], [
            np.array(mask) > 0 for _, mask in scenes
        ]
    entries = sample(Listing(images), settings.limit, seed=0)
    pictures = [read_picture(entry).pixels.numpy() for entry in entries]
    if settings.truth is None:
        return pictures, None
    listing, truths = Listing(settings.truth), []
    for entry, picture in zip(entries, pictures, strict=True):
        if (truth := listing.find(entry.name)) is None:
            raise RiseError(f"{settings.truth} has no mask for {entry.name}")
        truths.append(
            fitted_to(read_mask(truth.path), picture.shape[:2], truth.path) > FOREGROUND_ABOVE
        )
    return pictures, truths
