"""Time and memory against the number of files, and FAISS against the exact vote."""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

from benchmarks.common import COMMAND, DEVICE, milliseconds, photo_folder, row, table
from benchmarks.kernels import scene_like
from rise_fast import Library, ops
from rise_fast.inputs.listing import Listing
from rise_fast.runs.folder import RunFolder
from rise_fast.runs.manifest import encode_record
from rise_fast.search import FaissVoter
from tests.helpers import write_tiny_backbone


def label(title: str, photos: Path, out: Path, backbone: Path) -> None:
    options = [
        "-q",
        "--recipe",
        "rise",
        "--views",
        "1",
        "--fit-images",
        "256",
        "--backbone",
        backbone,
    ]
    started = time.perf_counter()
    process = subprocess.Popen(
        [*COMMAND, "label", photos, out, *options], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{title} failed")
    row(title, f"{time.perf_counter() - started:.0f}", usage.ru_maxrss // 1000)


def finished_run(photos: Path, out: Path, backbone: Path, count: int) -> None:
    """Grows a run of one picture to `count`, with links in place of pictures and masks."""
    label("1 file", photo_folder(photos, 1, (64, 48)), out, backbone)
    (record,) = RunFolder(out).records()
    originals = {photos: Path(record["source"]), out / "masks": out / record["mask"]}
    for root, original in originals.items():
        for folder in range(count // 1000):
            (root / str(folder)).mkdir()
            first = shutil.copyfile(original, root / f"{folder}/0{original.suffix}")
            for number in range(1, 1000):
                first.with_stem(str(number)).hardlink_to(first)
    with (out / "manifest.jsonl").open("wb") as manifest:
        for entry in Listing(photos):
            mask = f"masks/{entry.stem}.png"
            own = {
                "image": entry.name,
                "source": entry.path,
                "modified": entry.modified,
                "mask": mask,
            }
            manifest.write(encode_record(record | own | {"checksums": {mask: ""}}))
    (out / "report.html").touch()


def search(sizes: list[int]) -> None:
    """Prototypes are noisy patches of the queries' scenes, sided by those scenes' own cuts."""
    grids = torch.from_numpy(scene_like(32)).to(DEVICE)
    masks, views = ops.mine(grids).mask, grids[:1, None]
    table("prototypes", "exact, ms a view", "FAISS, ms", "patches on the same side")
    for size in sizes:
        sides = (
            grids[side][torch.randint(int(side.sum()), (size // 2,))] for side in (masks, ~masks)
        )
        library = Library(
            *(torch.nn.functional.normalize(rows + torch.randn_like(rows), dim=1) for rows in sides)
        )
        calls = [partial(vote, views, library, 512) for vote in (ops.vote, FaissVoter())]
        same = ((calls[0]() > 0.5) == (calls[1]() > 0.5)).float().mean()
        row(f"{size:,}", *(f"{milliseconds(call, 0):.0f}" for call in calls), f"{same:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="*", default=[4000, 40_000])
    parser.add_argument("--resume", type=int, default=1_000_000, help="files in the finished run")
    parser.add_argument("--prototypes", type=int, nargs="*", default=[4096, 16384, 65536, 262144])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tiny = write_tiny_backbone(scratch / "tiny")
        table("run", "s", "peak MB")
        for count in arguments.counts:
            label(
                f"{count:,} files",
                photo_folder(scratch / f"{count}", count, (160, 120)),
                scratch / f"out-{count}",
                tiny,
            )
        if arguments.resume:
            finished_run(scratch / "many", scratch / "done", tiny, arguments.resume)
            label(
                f"listing and resuming {arguments.resume:,}",
                scratch / "many",
                scratch / "done",
                tiny,
            )
    search(arguments.prototypes)
