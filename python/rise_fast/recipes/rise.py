"""RISE as its authors run it, and its first stage alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import isnan
from typing import Any, ClassVar, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rise_fast import ops
from rise_fast.errors import RiseError
from rise_fast.library import Library
from rise_fast.ops.mining import Rule
from rise_fast.recipes.base import Maps, Recipe, Scene, Survey, keys_of
from rise_fast.recipes.clustering import split
from rise_fast.recipes.selection import Find, select
from rise_fast.refine.levels import stability


class Rise(Recipe):
    defaults: ClassVar[dict[str, Any]] = {
        "backbone": "dinov2-large",
        "top_k": None,
        "prototypes": "boundary",
        "clustering": "spectral",
        "filter": "peak",
        "views": 6,
        "fit_images": 4096,
    }
    align_corners = True

    def preparation(self) -> Callable[[Scene], Scene]:
        return partial(_squared, self.backbone.side, bool(self.settings.sam))

    def fit(self, survey: Survey) -> Library:
        finds = [find for find in survey("mine") if not isnan(find.similarity)]
        if not finds:
            raise RiseError("no picture splits into an object and its surroundings")
        rule = "none" if survey.examples else str(self.settings.filter)
        foreground, background, account = select(finds, rule)
        return Library(foreground, background, survey=account)

    def mine(self, scenes: Sequence[Scene]) -> list[Find]:
        features = self.upright_features(scenes)
        with self.clock.stage("mine", self.device):
            mined = self._mined(scenes, features)
        sides = torch.stack([mined.foreground, mined.background], 1)[:, :, None]
        return self.finds(scenes, mined.similarity, sides, mined.places)

    def _mined(self, scenes: Sequence[Scene], features: Tensor) -> ops.Mined:
        masks = self.guides(scenes, self.backbone.grid)
        if masks is None and self.settings.clustering != "spectral":
            masks = split(features, str(self.settings.clustering), self.settings.seed)
        return ops.mine(features, cast(Rule, self.settings.prototypes or "boundary"), masks)

    def label(self, scenes: Sequence[Scene], library: Library) -> Maps:
        count = self.settings.views or 1
        views = ops.make_views(self.resized(scenes), count).flatten(0, 1)
        keys = [
            key for first in keys_of(scenes, "upright") for key in [first] + [None] * (count - 1)
        ]
        features = self.embed(views, keys).unflatten(0, (-1, count))
        with self.clock.stage("vote", self.device):
            shares = self.vote(features, library, self.top_k(library))
            return Maps(shares, stability(shares))


class Coarse(Rise):
    """Each picture's own split is its mask. The library is built, but takes no part."""

    defaults: ClassVar[dict[str, Any]] = {
        name: value for name, value in Rise.defaults.items() if name not in ("top_k", "views")
    }

    def label(self, scenes: Sequence[Scene], library: Library) -> Maps:
        if len({scene.guide is None for scene in scenes}) > 1:  # only some have the user's mask
            each = (self.label([scene], library) for scene in scenes)
            return Maps(*map(torch.cat, zip(*each, strict=True)))
        features = self.upright_features(scenes)
        with self.clock.stage("mine", self.device):
            mined = self._mined(scenes, features)
        finite = features.isfinite().flatten(1).all(1)[:, None, None]
        confidence = (1 - mined.similarity).nan_to_num(0).clamp(0, 1)
        return Maps(torch.where(finite, mined.mask.float(), torch.nan), confidence)


def _squared(side: int, keep_detail: bool, scene: Scene) -> Scene:
    # Pillow's own resize, as the authors': one grey level can change which patch is picked.
    picture = Image.fromarray(scene.pixels.cpu().numpy())
    square = np.array(picture.resize((side, side), Image.Resampling.BILINEAR))
    detailed = scene.pixels if keep_detail else None
    return replace(scene, pixels=torch.from_numpy(square), detailed=detailed)
