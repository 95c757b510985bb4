"""The options of a `Labeler` and of each job. The command line builds its flags from these fields.

This module imports nothing heavy, so that `--help` answers at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any

from rise_fast.errors import RiseError

type StrPath = str | PathLike[str]

RANDOM = "random:"  # before a network's name: untrained weights, for timing offline
DEVICES = "auto, cpu, cuda or cuda:N"
RECIPES = ("refined", "rise", "coarse")
REFINEMENT_STEPS = ("trim", "diffusion", "contrast", "head", "colour", "zoom")


def option(default: Any, description: str, **flag: Any) -> Any:
    """A field with its `argparse` arguments. `least` bounds a number from below."""
    return field(default=default, metadata={"help": description, **flag})


def check_options(options: Any) -> None:
    """Holds a dataclass of `option` fields to their choices and bounds."""
    for spec in fields(options):
        value, choices = getattr(options, spec.name), spec.metadata.get("choices")
        if value is None:
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            if choices and item not in choices:
                listed = ", ".join(map(str, choices))
                raise RiseError(f"{spec.name} must be one of {listed}, not {item!r}")
        if "least" in spec.metadata and not value >= spec.metadata["least"]:
            raise RiseError(f"{spec.name} must be at least {spec.metadata['least']}, not {value}")


@dataclass(frozen=True)
class Settings:
    """Where an option is None, the library or else the recipe decides."""

    recipe: str | None = option(
        None,
        "refined (default): the best masks; rise: the published method; coarse: clustering alone",
        choices=RECIPES,
    )
    backbone: StrPath | None = option(
        None,
        "dinov2-small, dinov2-base, dinov2-large, a hub id, a folder or an exported .onnx file "
        "(default: dinov2-base, or dinov2-large for the published method)",
    )
    device: str = option("auto", DEVICES)
    precision: str = option(
        "auto",
        "the backbone's arithmetic; auto is the fastest that keeps the masks' quality",
        choices=("auto", "fp32", "fp16", "bf16", "fp8", "int8"),
    )
    runtime: str = option("torch", "what runs the backbone", choices=("torch", "onnx"))
    top_k: int | None = option(
        None,
        "prototypes that vote on a patch (default: a quarter of the foreground's, at most 512)",
        type=int,
        least=1,
        metavar="K",
    )
    prototypes: str | None = option(
        None,
        "which patch of a side becomes its prototype: boundary (default), the paper's argmin, "
        "or no patch but the side's mean",
        choices=("boundary", "argmin", "mean"),
    )
    coarse_masks: StrPath | Callable[[Any], Any] | None = option(
        None, "masks for all or some images, paired by stem, in place of clustering", metavar="DIR"
    )
    clustering: str | None = option(
        None,
        "how an image is split in two (default: spectral)",
        choices=("spectral", "tokencut", "kmeans", "gmm", "hierarchical"),
    )
    filter: str | None = option(
        None,
        "which images enter the library: those below the similarity histogram's peak (default of "
        "rise), below the median (default of refined), or all",
        choices=("peak", "median", "none"),
    )
    views: int | None = option(
        None,
        "turned and mirrored views that vote, for the rise recipe (default: 6)",
        type=int,
        choices=range(1, 9),
        metavar="N",
    )
    without: tuple[str, ...] | None = option(
        None,
        "steps of the refined recipe to leave out",
        choices=REFINEMENT_STEPS,
        nargs="+",
    )
    sam: StrPath | None = option(
        None, "redraw masks with this SAM: sam-vit-base, a hub id or a folder", metavar="MODEL"
    )
    search: str = option(
        "exact", "faiss is approximate, and pays on huge libraries", choices=("exact", "faiss")
    )
    fit_images: int | None = option(
        None,
        "the most images that a library is built from (default: 1,024, or 4,096 for rise)",
        type=int,
        least=1,
        metavar="N",
    )
    seed: int = option(0, "chooses those images", type=int, least=0)
    batch_size: int | None = option(
        None, "images at a time (default: by free memory)", type=int, least=1, metavar="N"
    )
    cache_gb: float | None = option(
        None,
        "memory for what is kept from fitting to labelling (default: a quarter of the free)",
        type=float,
        least=0,
        metavar="GB",
    )

    def __post_init__(self) -> None:
        if self.without is not None:
            steps = [self.without] if isinstance(self.without, str) else self.without
            object.__setattr__(self, "without", tuple(sorted(set(steps))))
        check_options(self)


@dataclass(frozen=True)
class TrainSettings:
    """The defaults are SINet-V2's published schedule."""

    encoder: str = option(
        "res2net50d.in1k", "any timm model with maps at strides 8, 16 and 32", metavar="NAME"
    )
    random_encoder: bool = option(False, "start without ImageNet weights", action="store_true")
    epochs: int = option(100, "can be raised to go on with a run", type=int, least=1, metavar="N")
    batch_size: int = option(36, "over all processes", type=int, least=2, metavar="N")
    side: int = option(
        352, "pictures are resized to this, a multiple of 32", type=int, least=64, metavar="N"
    )
    learning_rate: float = option(1e-4, "Adam's", type=float, least=0, metavar="RATE")
    decay_epoch: int = option(
        50, "the rate falls to a tenth from here", type=int, least=1, metavar="N"
    )
    min_confidence: float = option(
        0.0, "leave out a run's masks below this", type=float, least=0, metavar="C"
    )
    validation_images: StrPath | None = option(None, "scored after each epoch", metavar="DIR")
    validation_masks: StrPath | None = option(None, "their true masks", metavar="DIR")
    keep: str = option(
        "last", "which epoch becomes the student; best goes by validation", choices=("last", "best")
    )
    device: str = option("auto", DEVICES)
    precision: str = option("auto", "of the network's arithmetic", choices=("auto", "fp32", "bf16"))
    seed: int = option(0, "for the weights, the order and the augmentation", type=int, least=0)

    def __post_init__(self) -> None:
        check_options(self)
        if self.side % 32:
            raise RiseError(f"side must be a multiple of 32, not {self.side}")
        if (self.validation_images is None) != (self.validation_masks is None):
            raise RiseError("validation needs both images and masks")
        if self.keep == "best" and self.validation_images is None:
            raise RiseError("keeping the best epoch needs validation images and masks")


@dataclass(frozen=True)
class ExportSettings:
    format: str = option("coco", "png is masks of 0 and 1", choices=("coco", "yolo", "cvat", "png"))
    min_confidence: float = option(
        0.0, "leave out the pictures below this", type=float, least=0, metavar="C"
    )
    instances: str = option(
        "image",
        "one instance for each image, or for each connected part",
        choices=("image", "component"),
    )
    polygons: bool = option(False, "COCO polygons in place of run lengths", action="store_true")
    class_name: str = option("object", "the one class's name", metavar="NAME")

    def __post_init__(self) -> None:
        check_options(self)
        if not self.class_name.strip() or not self.class_name.isprintable():
            raise RiseError(f"{self.class_name!r} cannot be a class's name")


@dataclass(frozen=True)
class BenchSettings:
    truth: StrPath | None = option(None, "true masks, to show quality beside speed", metavar="DIR")
    only: tuple[str, ...] | None = option(
        None,
        "from refined, rise, either with +sam, student, and sam-vit-base, -large or -huge with "
        "/box or /grid",
        nargs="*",
        metavar="NAME",
    )
    limit: int = option(32, "the most pictures to use", type=int, least=1, metavar="N")
    backbone: StrPath | None = option(None, "for both recipes (default: each one's own)")
    student: StrPath | None = option(
        None, "a trained student (default: random weights)", metavar="MODEL"
    )
    grid: int = option(32, "points along each side of SAM's grid", type=int, least=1, metavar="N")
    random_weights: bool = option(False, "fetch nothing, and show no quality", action="store_true")
    device: str = option("auto", DEVICES)
    json: StrPath | None = option(None, "write all figures here", metavar="FILE")
    plot: StrPath | None = option(None, "draw quality against latency here", metavar="FILE")

    def __post_init__(self) -> None:
        check_options(self)
