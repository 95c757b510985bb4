"""Files to files, through the command and through Python, beside both baselines."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import rise_fast
from benchmarks.common import command_seconds, milliseconds, photo_folder, row, table
from rise_fast.recipes import RECIPES
from rise_fast.scenes import make_scene


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", help="default: each recipe's own, with random weights")
    parser.add_argument(
        "--counts", type=int, nargs="*", default=[1, 50, 4040], help="of 1024 x 683"
    )
    parser.add_argument(
        "--large", type=int, nargs="*", default=[50], help="counts of 12 megapixels"
    )
    parser.add_argument("--baselines", nargs="*", default=["published", "torch"])
    parser.add_argument("--baseline-count", type=int, default=50)
    arguments = parser.parse_args()
    backbones = {
        name: arguments.backbone or f"random:{RECIPES[name].defaults['backbone']}"
        for name in ("rise", "refined")
    }

    with tempfile.TemporaryDirectory() as scratch:
        outs = (Path(scratch, f"out-{number}") for number in range(1000))
        table("job", "images", "command, s", "Python, s", "images/s", "stages, s")
        sets = [(count, (1024, 683)) for count in arguments.counts] + [
            (count, (4000, 3000)) for count in arguments.large
        ]
        for count, size in sets:
            photos = photo_folder(next(outs), count, size)
            for recipe, backbone in backbones.items():
                command = command_seconds(
                    "label", photos, next(outs), "-q", "--recipe", recipe, "--backbone", backbone
                )
                summary = rise_fast.label(photos, next(outs), recipe=recipe, backbone=backbone)
                stages = ", ".join(
                    f"{stage} {seconds:.1f}" for stage, seconds in summary.stages.items()
                )
                row(
                    recipe,
                    f"{count} of {size[0]} x {size[1]}",
                    command,
                    summary.seconds,
                    count / command,
                    stages,
                )
        photos = photo_folder(next(outs), arguments.baseline_count)
        for kind in arguments.baselines:
            program = [sys.executable, "-m", "benchmarks.baselines"]
            seconds = command_seconds(kind, photos, next(outs), backbones["rise"], program=program)
            row(
                f"{kind} baseline",
                f"{arguments.baseline_count} of 1024 x 683",
                seconds,
                "",
                arguments.baseline_count / seconds,
                "",
            )

    pictures = [np.array(make_scene(seed, (1024, 683))[0]) for seed in range(8)]
    labeler = rise_fast.Labeler(backbone=backbones["refined"], cache_gb=0).fit(pictures)
    table("latency", "ms")
    row(
        "one picture in memory, refined", milliseconds(lambda: labeler.predict(pictures[0])[0].mask)
    )
    row("rise-fast --help", 1000 * min(command_seconds("--help") for _ in range(3)))


if __name__ == "__main__":
    main()
