"""The refined recipe's quality: whole, less each step, on small folders and damaged pictures."""

import shutil
import tempfile
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.common import milliseconds, row, table
from benchmarks.scoring import Scored, cache_features, parser_for
from rise_fast import Labeler
from rise_fast.backbone import Backbone
from rise_fast.inputs.pictures import read_picture
from rise_fast.refine.sam import Sam
from rise_fast.settings import REFINEMENT_STEPS

COLUMNS = ("s_measure", "mean_e", "weighted_f", "mae", "spearman")
EXAMPLES, DAMAGED = 10, 60
UNCACHED = Backbone.__call__, Sam.embed

type Pair = tuple[np.ndarray, np.ndarray]


def padded(picture: np.ndarray, truth: np.ndarray, shares: tuple[float, float], grey: int) -> Pair:
    margins = [
        (int(share * length),) * 2 for share, length in zip(shares, truth.shape, strict=True)
    ]
    return np.pad(picture, [*margins, (0, 0)], constant_values=grey), np.pad(truth, margins)


def shaded(
    picture: np.ndarray, truth: np.ndarray, light: Callable[[np.ndarray], np.ndarray]
) -> Pair:
    """`light` takes the distance from the centre, which is 1 at the middle of each side."""
    down, across = (np.linspace(-1, 1, length) for length in truth.shape)
    shade = light(np.hypot(down[:, None], across))
    return (picture * shade[..., None]).astype(np.uint8), truth & (shade > 0)


def joined(pairs: list[Pair]) -> Pair:
    pictures, truths = (
        np.hstack([Image.fromarray(layer).resize((600, 400)) for layer in layers])
        for layers in zip(*pairs, strict=True)
    )
    return pictures, truths


DAMAGE = {
    "black bars": partial(padded, shares=(0.2, 0), grey=0),
    "white frame": partial(padded, shares=(0.08, 0.08), grey=255),
    "soft vignette": partial(shaded, light=lambda distance: np.exp(-0.7 * distance**4)),
    "round black surround": partial(shaded, light=lambda distance: distance < 1.05),
}


def show(title: str, scores: dict[str, float], *more: Any) -> None:
    row(title, *(scores[name] for name in COLUMNS), *more)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--library", type=Path, help="used if it is there, and else saved there")
    parser.add_argument(
        "--studies",
        nargs="*",
        default=[],
        choices=["steps", "folders", "damage", "examples", "sam"],
    )
    parser.add_argument("--sams", nargs="*", default=["facebook/sam-vit-base"])
    parser.add_argument("--sam-limit", type=int, help="pictures to score in the study of SAM")
    arguments = parser.parse_args()
    cache_features(arguments.features)
    data = Scored(arguments.data, arguments.limit)
    make = partial(Labeler, backbone=arguments.backbone, cache_gb=0)

    @cache
    def default() -> Labeler:
        if arguments.library and arguments.library.exists():
            return make(library=arguments.library)
        labeler = make().fit(data.pictures)
        if arguments.library:
            labeler.library.save(arguments.library)
        return labeler

    def cost(labeler: Labeler) -> str:
        cached = Backbone.__call__, Sam.embed
        Backbone.__call__, Sam.embed = UNCACHED
        spent = milliseconds(lambda: labeler.predict(data.pictures[:2]), 0) / 2
        Backbone.__call__, Sam.embed = cached
        return f"{spent:.0f}"

    table(arguments.data.name, "S", "mean E", "weighted F", "MAE", "Spearman", "ms an image")
    show("default", data(default().stream(data.pictures)), cost(default()))
    for step in REFINEMENT_STEPS if "steps" in arguments.studies else ():
        labeler = make(without=[step]).fit(data.pictures)
        show(f"without {step}", data(labeler.stream(data.pictures)), cost(labeler))

    for size, count in ((10, 100), (1, 20)) if "folders" in arguments.studies else ():
        folders = [data.pictures[first : first + size] for first in range(0, count, size)]
        show(
            f"{count} in folders of {size}",
            data(result for folder in folders for result in make().fit(folder).stream(folder)),
        )
        show("the same, with the full library", data(default().stream(data.pictures[:count])))

    if "damage" in arguments.studies:
        pairs = [
            (read_picture(entry).pixels.numpy(), data.truth(entry.name))
            for entry in data.pictures[:DAMAGED]
        ]
        pairs = [(picture, truth) for picture, truth in pairs if picture.shape[:2] == truth.shape]
        for name, damage in {"clean": lambda *pair: pair, **DAMAGE}.items():
            pictures, truths = zip(*(damage(*pair) for pair in pairs), strict=True)
            show(f"{len(pairs)}, {name}", data(default().stream(pictures), truths))
        groups = (pairs[first : first + 4] for first in range(0, len(pairs) - 3, 4))
        pictures, truths = zip(*map(joined, groups), strict=True)
        show("the same, four to a panorama", data(default().stream(pictures), truths))

    if "sam" in arguments.studies:
        libraries = default().library, make(recipe="rise").fit(data.pictures).library
        pictures = data.pictures[: arguments.sam_limit]
        for sam, library in product([None, *arguments.sams], libraries):
            labeler = make(library=library, sam=sam)
            title = f"{len(pictures)}, {labeler.settings.recipe}, {sam or 'no SAM'}"
            show(title, data(labeler.stream(pictures)), cost(labeler))

    if "examples" in arguments.studies:
        examples, rest = data.pictures[:EXAMPLES], data.pictures[EXAMPLES:]
        with tempfile.TemporaryDirectory() as masks:
            for entry in examples:
                shutil.copy(data.truth_paths[entry.name], Path(masks))
            steered = make(coarse_masks=masks).fit(data.pictures)
        show(f"{EXAMPLES} masks given, on the other {len(rest)}", data(steered.stream(rest)))
        show("none given, on the same", data(default().stream(rest)))


if __name__ == "__main__":
    main()
