"""The commands and their flags. A flag not given is left out, so that Python's default holds."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import Any

from rise_fast import __version__
from rise_fast.settings import BenchSettings, ExportSettings, Settings, TrainSettings

IMAGES = "a folder (with its subfolders), one picture, or a .txt file that lists pictures"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rise-fast",
        description="Segmentation masks from unlabelled photographs.",
        epilog="Exit status: 0 done, 1 error, 2 wrong usage, 3 some items failed, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, **positionals: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        for positional, description in positionals.items():
            sub.add_argument(positional, metavar=positional.upper(), help=description)
        sub.add_argument("-q", "--quiet", action="store_true", help="no progress bars")
        return sub

    label = command(
        "label",
        "build a library from pictures, then label them",
        images=IMAGES,
        out="the run folder",
    )
    label.add_argument(
        "--library", metavar="PATH", help="label with this library, or the authors' folder of one"
    )
    fit = command("fit", "only build the library", images=IMAGES, library="the file to write")
    for sub in (label, fit):
        _add_fields(sub, Settings)
        sub.add_argument(
            "--ray",
            nargs="?",
            const="local",
            metavar="ADDRESS",
            help="run on Ray: a local one, or this cluster",
        )
        sub.add_argument("--ray-workers", type=int, metavar="N", help="default: one for each GPU")

    score = command(
        "eval",
        "score masks against ground truth",
        masks="a run folder, or any folder of masks",
        truth="true masks, paired by stem",
    )
    score.add_argument("--json", action="store_true", help="print one JSON object")

    train = command(
        "train",
        "train a SINet-V2 student",
        images=IMAGES,
        masks="a run folder, or any folder of masks",
        out="the folder for the student",
    )
    _add_fields(train, TrainSettings)
    predict = command(
        "predict",
        "label with a student",
        model="a student's file or folder, or the authors' .pth",
        images=IMAGES,
        out="the run folder",
    )
    _add_fields(predict, Settings, only=("device", "precision", "batch_size"))
    for sub in (label, predict):
        sub.add_argument("--soft", action="store_true", help="also write soft maps, to OUT/soft")
        sub.add_argument("--shard", metavar="I/N", help="label only this share, counted from 0")

    export = command(
        "export",
        "write a run's masks for other tools",
        run="the run folder",
        destination="a new file or folder",
    )
    _add_fields(export, ExportSettings)
    onnx = command(
        "export-onnx", "write a backbone or a student as ONNX", destination="the .onnx file"
    )
    onnx.add_argument("--backbone", help="default: dinov2-base")
    onnx.add_argument("--model", help="a student, in place of a backbone")
    onnx.add_argument("--precision", choices=("fp32", "fp16"), help="default: fp32")

    bench = command("bench", "compare speed and quality with SAM and others")
    bench.add_argument("images", nargs="?", metavar="IMAGES", help="default: generated scenes")
    bench.add_argument(
        "--labeller",
        action="append",
        metavar="MODULE:FUNCTION",
        help="add your own: RGB array in, mask out",
    )
    _add_fields(bench, BenchSettings)
    demo = command("demo", "the whole job on generated scenes")
    demo.add_argument("out", nargs="?", default="rise-fast-demo", metavar="OUT")
    _add_fields(demo, Settings, only=("recipe", "backbone", "device", "precision", "runtime"))
    command("info", "the build, the devices, and a check of each kernel")
    return parser


def _add_fields(parser: argparse.ArgumentParser, settings: Any, only: Collection[str] = ()) -> None:
    for spec in fields(settings):
        if only and spec.name not in only:
            continue
        flag = {name: value for name, value in spec.metadata.items() if name != "least"}
        if spec.default is not None and spec.default is not False:
            flag["help"] += f" (default: {spec.default})"
        parser.add_argument("--" + spec.name.replace("_", "-"), **flag)
