"""What every recipe has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rise_fast import ops
from rise_fast.library import Library
from rise_fast.recipes.embedding import Embedder, Keys
from rise_fast.recipes.selection import Find
from rise_fast.refine.framing import Framing
from rise_fast.search import make_voter
from rise_fast.settings import Settings
from rise_fast.stopwatch import Stopwatch

LARGEST_DEFAULT_K = 512


@dataclass(frozen=True)
class Scene:
    """A picture as a recipe takes it."""

    name: str
    pixels: Tensor
    identity: Hashable | None = None
    """Names its features in the cache."""
    guide: np.ndarray | None = None
    """The user's coarse mask, in bytes."""
    framing: Framing | None = None
    detailed: Tensor | None = None
    """For SAM, if `pixels` have been shrunk to the backbone's size."""


def keys_of(scenes: Sequence[Scene], what: str) -> Keys:
    return [None if scene.identity is None else (scene.identity, what) for scene in scenes]


class Maps(NamedTuple):
    soft: Tensor
    """(images, rows, columns), to be cut at one half. NaN where the features were not finite."""
    confidence: Tensor


class Survey(Protocol):
    """Runs a step of a recipe over the sampled pictures, here or on other machines."""

    count: int
    """Of the sampled pictures."""
    examples: bool
    """Whether they were chosen for having masks, which the rest of the folder lacks."""
    progress: bool

    def __call__(self, step: str, *arguments: Any, most: int | None = None) -> list[Any]: ...


class Recipe(ABC):
    defaults: ClassVar[dict[str, Any]]
    """The settings that the recipe takes, and its value for each."""
    align_corners: ClassVar[bool] = False

    def __init__(self, settings: Settings, embed: Embedder, clock: Stopwatch) -> None:
        self.settings, self.embed, self.clock = settings, embed, clock
        self.device, self.backbone = embed.backbone.device, embed.backbone.identity
        self.vote = make_voter(settings.search)

    @abstractmethod
    def preparation(self) -> Callable[[Scene], Scene] | None:
        """Work that readers can do. It may be pickled, for another process."""

    @abstractmethod
    def fit(self, survey: Survey) -> Library: ...

    @abstractmethod
    def label(self, scenes: Sequence[Scene], library: Library) -> Maps: ...

    def top_k(self, library: Library) -> int:
        return self.settings.top_k or min(max(len(library.foreground) // 4, 1), LARGEST_DEFAULT_K)

    def resized(self, scenes: Sequence[Scene], boxes: Tensor | None = None) -> Tensor:
        with self.clock.stage("resize", self.device):
            return ops.crop([scene.pixels for scene in scenes], boxes, self.backbone.side)

    def upright_features(self, scenes: Sequence[Scene], pixels: Tensor | None = None) -> Tensor:
        pixels = self.resized(scenes) if pixels is None else pixels
        return self.embed(pixels, keys_of(scenes, "upright"))

    def guides(self, scenes: Sequence[Scene], side: int) -> Tensor | None:
        """The user's masks as (images, side, side) booleans, if every scene has one."""
        masks = [Image.fromarray(scene.guide) for scene in scenes if scene.guide is not None]
        if len(masks) < len(scenes):
            return None
        small = np.array([mask.resize((side, side), Image.Resampling.BICUBIC) for mask in masks])
        return torch.from_numpy(small >= 128).to(self.device)

    def finds(
        self, scenes: Sequence[Scene], similarity: Tensor, prototypes: Tensor, patches: Tensor
    ) -> list[Find]:
        """`prototypes` is (images, 2 sides, count, width) and `patches` is (images, 2 sides)."""
        grid, patches = self.backbone.grid, patches.cpu()
        places = (torch.stack([patches % grid, patches // grid], -1) + 0.5) / grid
        rows = zip(scenes, similarity.tolist(), prototypes.cpu(), places, strict=True)
        return [
            Find(scene.name, cosine, sides.clone(), _in_whole_picture(place, scene.framing))
            for scene, cosine, sides, place in rows
        ]


def _in_whole_picture(places: Tensor, framing: Framing | None) -> Tensor:
    return places if framing is None else torch.from_numpy(framing.locate(places.numpy()))
