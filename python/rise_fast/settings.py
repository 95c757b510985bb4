"""Every option of a `Labeler`. The command line builds its flags from these fields.

This module imports nothing heavy, so that `--help` answers at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any

from rise_fast.errors import RiseError

StrPath = str | PathLike[str]

RECIPES = ("refined", "rise", "coarse")
REFINEMENT_STEPS = ("trim", "diffusion", "head", "colour", "zoom")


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
    device: str = option("auto", "auto, cpu, cuda or cuda:N")
    precision: str = option(
        "auto",
        "the backbone's arithmetic; auto is the device's fastest",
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
        None, "redraw masks with this SAM, such as facebook/sam-vit-base", metavar="MODEL"
    )
    search: str = option(
        "exact", "faiss is approximate, and pays on huge libraries", choices=("exact", "faiss")
    )
    fit_images: int | None = option(
        None, "the most images that a library is built from (default: 1,024, or 4,096 for rise)", type=int, least=1, metavar="N"
    )
    seed: int = option(0, "chooses those images", type=int, least=0)
    batch_size: int | None = option(
        None, "images at a time (default: by free memory)", type=int, least=1, metavar="N"
    )
    cache_gb: float | None = option(
        None,
        "memory for features kept from fitting to labelling (default: a quarter of the free)",
        type=float,
        least=0,
        metavar="GB",
    )

    def __post_init__(self) -> None:
        if self.without is not None:
            steps = [self.without] if isinstance(self.without, str) else self.without
            object.__setattr__(self, "without", tuple(sorted(set(steps))))
        check_options(self)
