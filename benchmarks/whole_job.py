"""Files to files, through the command and through Python, beside both baselines."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

import rise_fast
from benchmarks.common import (
    command_seconds,
    label_seconds,
    milliseconds,
    photo_folder,
    photograph,
    random_backbone,
    row,
    table,
)

SMALL, LARGE = (1024, 683), (4000, 3000)


def ours(recipe: str, backbone: str, photos: Path, outs: Iterator[Path], title: str) -> None:
    command = label_seconds(recipe, backbone, photos, next(outs))

    def in_python(job: str, command: float | str, **options: str | Path) -> Path:
        summary = rise_fast.label(photos, out := next(outs), **options)
        stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in summary.stages.items())
        row(job, title, command, summary.seconds, summary.labelled / summary.seconds, stages)
        return out

    run = in_python(recipe, command, recipe=recipe, backbone=backbone)
    if recipe == "refined":  # for `rise`, fitting adds no backbone pass
        if not rise_fast.Library.load(run).head:
            raise SystemExit("the recipe found no objects, and so skipped most of its work")
        in_python("refined, library given", "", library=run)


def baseline(kind: str, backbone: str, number: int, outs: Iterator[Path]) -> None:
    photos, started = photo_folder(next(outs), number), time.perf_counter()
    line = sys.executable, "-m", "benchmarks.baselines", kind, photos, next(outs), backbone
    seconds = float(subprocess.check_output(line))
    row(f"{kind} baseline", number, time.perf_counter() - started, seconds, number / seconds, "")


def latency(backbone: str) -> None:
    pictures = [np.array(photograph(seed, SMALL)) for seed in range(8)]
    labeler = rise_fast.Labeler(backbone=backbone, cache_gb=0).fit(pictures)
    table("latency", "ms")
    row("one picture, refined", milliseconds(lambda: labeler.predict(pictures[0])[0].mask))
    row("rise-fast --help", 1000 * min(command_seconds("--help") for _ in range(3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", help="default: each recipe's own, with random weights")
    parser.add_argument("--recipes", nargs="*", default=["refined", "rise"])
    for flag, counts, meaning in (
        ("--counts", [1, 50, 4040], "of 1024 x 683"),
        ("--large", [50], "of 12 megapixels"),
        ("--published", [50], "for the published procedure"),
        ("--torch", [50], "for plain batched torch"),
    ):
        parser.add_argument(flag, type=int, nargs="*", default=counts, help=f"pictures {meaning}")
    arguments = parser.parse_args()

    def backbone(recipe: str) -> str:
        return arguments.backbone or random_backbone(recipe)

    if "refined" in arguments.recipes:
        latency(backbone("refined"))
    with tempfile.TemporaryDirectory() as scratch:
        outs = (Path(scratch, str(number)) for number in count())
        table("job", "images", "command, s", "Python, s", "Python, images/s", "stages, s")
        for size, numbers in ((SMALL, arguments.counts), (LARGE, arguments.large)):
            for number in numbers:
                photos, title = photo_folder(next(outs), number, size), f"{number} of {size}"
                for recipe in arguments.recipes:
                    ours(recipe, backbone(recipe), photos, outs, title)
        for kind in ("published", "torch"):
            for number in getattr(arguments, kind):
                baseline(kind, backbone("rise"), number, outs)


if __name__ == "__main__":
    main()
