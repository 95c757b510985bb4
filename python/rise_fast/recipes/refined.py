"""The refined recipe: RISE drafts the masks, and a head trained on the best drafts redraws them.

Each picture is looked at twice: whole, and zoomed in on what the vote found. docs/method.md gives
the reason for every step and what it gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isnan
from statistics import median
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast import ops
from rise_fast.library import Library
from rise_fast.progress import track
from rise_fast.recipes.base import Maps, Recipe, Scene, Survey
from rise_fast.recipes.clustering import split
from rise_fast.recipes.selection import Find, select
from rise_fast.refine import levels
from rise_fast.refine.contrast import border_contrast, border_of
from rise_fast.refine.framing import find_framing
from rise_fast.refine.head import Head, train_head
from rise_fast.refine.prototypes import spread_prototypes
from rise_fast.refine.zoom import seen_through, zoom_boxes

PROTOTYPES_PER_SIDE, MOST_PER_PICTURE = 1024, 128
CLUSTER_WEIGHT, CLUSTER_BORDER_LIMIT = 0.3, 0.15  # a cut that takes this much border has no say
COARSE_CUT = 0.65
CONTRAST_WEIGHT = 0.3
CROP_WEIGHT = 0.75
DRAFT_CUT, DRAFT_FLOOR, DRAFT_RADIUS = 0.72, 0.8, 5

MOST_LESSONS, MOST_EXAMPLES = 512, 64
# For each round: the clearest share of the lessons, and training steps for each lesson.
ROUNDS = ((0.6, 0.6), (0.7, 1.6))
EXAMPLE_ROUNDS, EXAMPLE_WEIGHT = ((1.0, 15.0),), 0.75
FEWEST_STEPS = 100

CLARITY_MARGIN = 0.27
LEAST_CLARITY = 0.2  # below this a map is noise, and its mask is empty
CLEAR_OBJECT = 0.42  # some draft reaches this, if the folder shows any object
CLEAR_FOLDER = 0.5  # and most do, if it suits the method
BLANK_RANGE = 6  # grey levels

_ADVICE = "A few coarse masks (--coarse-masks) can show what to look for"
_DOUBT = "these pictures do not separate into an object and its surroundings"
NO_OBJECTS = f"{_DOUBT}, so all masks are empty. {_ADVICE}"
POOR_OBJECTS = f"{_DOUBT} well, so many masks will be poor. {_ADVICE}"


class Looks(NamedTuple):
    """A batch of pictures, each whole and then zoomed in on: tensors are (images, looks, ...)."""

    pixels: Tensor
    features: Tensor
    boxes: Tensor

    def to(self, device: torch.device | str) -> "Looks":
        return Looks(*(item.to(device) for item in self))


@dataclass(frozen=True)
class Lesson:
    name: str
    looks: Looks
    """Of this picture alone."""
    masks: Tensor
    """(looks, side, side)"""
    clarity: float


class Refined(Recipe):
    defaults: ClassVar[dict[str, Any]] = {
        "backbone": "dinov2-base",
        "top_k": None,
        "clustering": "spectral",
        "filter": "median",
        "without": (),
        "fit_images": 1024,
    }
    _head: tuple[Library, Head] | None = None

    def uses(self, step: str) -> bool:
        return step not in (self.settings.without or ())

    def prepare(self, scene: Scene) -> Scene:
        if not self.uses("trim"):
            return scene
        pixels = scene.pixels.cpu().numpy()
        if (framing := find_framing(pixels)) is None:
            return scene
        guide = None if scene.guide is None else framing.apply(scene.guide)
        content = torch.from_numpy(framing.apply(pixels))
        return replace(scene, pixels=content, guide=guide, framing=framing)

    # Fitting

    def fit(self, survey: Survey) -> Library:
        # A few masks are examples to follow. Many are another method's output, to be improved on.
        guided = self.settings.coarse_masks is not None
        trusted = guided and (survey.examples or survey.count <= MOST_EXAMPLES)
        rule = "none" if trusted else str(self.settings.filter)
        expected = survey.count if rule == "none" else max(1, survey.count // 2)
        count = min(max(round(PROTOTYPES_PER_SIDE / expected), 1), MOST_PER_PICTURE)
        finds = [find for find in survey("mine", count) if not isnan(find.similarity)]
        nothing = torch.empty(0, self.backbone.width)
        without_objects = Library(nothing, nothing, survey={"doubt": NO_OBJECTS})
        if not finds:
            return without_objects
        foreground, background, account = select(finds, rule)
        library = Library(foreground, background, survey=account)

        lessons = survey("teach", library, trusted, most=MOST_LESSONS)
        lessons = [lesson for lesson in lessons if not isnan(lesson.clarity)]
        if not any(lesson.clarity >= CLEAR_OBJECT for lesson in lessons):
            return without_objects
        account["clarity"] = median(lesson.clarity for lesson in lessons)
        if account["clarity"] < CLEAR_FOLDER:
            account["doubt"] = POOR_OBJECTS
        if not self.uses("head"):
            return library
        rounds = EXAMPLE_ROUNDS if trusted else ROUNDS
        with (
            self.clock.stage("train", self.device),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            head = self._learn(lessons, rounds, survey.progress)
        # With few lessons the head errs as often as the drafts, though in other places.
        weight = EXAMPLE_WEIGHT if trusted else 0.25 + 0.55 * len(lessons) / (len(lessons) + 40)
        return replace(library, head=dict(head.state_dict()), head_weight=weight)

    def mine(self, scenes: Sequence[Scene], count: int) -> list[Find]:
        features = self.upright_features(scenes)
        with self.clock.stage("mine", self.device):
            masks, flaws = self.guides(scenes, self.backbone.grid), [0.0] * len(scenes)
            if masks is None:
                own = self._own_evidence(features)
                masks, flaws = own > COARSE_CUT, (1 - levels.stability(own, 0.575, 0.175)).tolist()
            mined = ops.mine(features, masks=masks)
            finds = self.finds(scenes, mined.similarity, *spread_prototypes(features, mined, count))
        return [replace(find, flaw=flaw) for find, flaw in zip(finds, flaws, strict=True)]

    def _own_evidence(self, features: Tensor) -> Tensor:
        """Where a picture's object is, judged from that picture alone."""
        cut = split(features, str(self.settings.clustering), self.settings.seed).float()
        say = (1 - border_of(cut).mean(1) / CLUSTER_BORDER_LIMIT).clamp_min(0)[:, None, None]
        evidence = levels.stretch(border_contrast(features)) + CLUSTER_WEIGHT * say * cut
        return levels.rescale(evidence, *levels.two_levels(evidence))

    def teach(self, scenes: Sequence[Scene], library: Library, trusted: bool) -> list[Lesson]:
        looks, first = self._look(scenes, library)
        given = self.guides(scenes, self.backbone.side // 2) if trusted else None
        if given is None:
            maps = self._draft(looks, first, library)
            clarity = levels.stability(maps[:, 0], margin=CLARITY_MARGIN)
        else:
            crops = seen_through(given.float(), looks.boxes)
            maps = torch.stack([given.float(), crops], 1)[:, : looks.features.shape[1]]
            clarity = maps.new_ones(len(maps))
        clarity = clarity + 0 * looks.features.amax((1, 2, 3, 4))  # NaN where they are not finite
        looks, masks = looks._replace(features=looks.features.half()).to("cpu"), (maps > 0.5).cpu()
        return [
            Lesson(scene.name, Looks(*(item[i, None] for item in looks)), masks[i], value)
            for i, (scene, value) in enumerate(zip(scenes, clarity.tolist(), strict=True))
        ]

    def _learn(
        self, lessons: list[Lesson], rounds: Sequence[tuple[float, float]], progress: bool
    ) -> Head:
        """Each round's head redraws the lessons for the next."""
        head = None
        for share, steps_each in rounds:
            if head is not None:
                lessons = [self._redrawn(lesson, head) for lesson in lessons]
            ranked = sorted(lessons, key=lambda lesson: -lesson.clarity)
            best = ranked[: max(1, round(share * len(ranked)))]
            features = [
                look for lesson in best for look in lesson.looks.features[0].to(self.device)
            ]
            masks = [mask for lesson in best for mask in lesson.masks.to(self.device)]
            total = max(round(steps_each * len(lessons)), FEWEST_STEPS)
            steps = track(range(total), "Training", total, progress, "step")
            head = train_head(features, masks, steps, total, self.settings.seed)
            del features, masks
        assert head is not None
        return head

    def _redrawn(self, lesson: Lesson, head: Head) -> Lesson:
        looks = lesson.looks.to(self.device)
        maps = self._in_each_look(looks, self._smoothed(looks, self._drawn(looks, head)))
        clarity = float(levels.stability(maps[:, 0], margin=0.3))
        return replace(lesson, masks=(maps[0] > 0.5).cpu(), clarity=clarity)

    # Labelling

    def label(self, scenes: Sequence[Scene], library: Library) -> Maps:
        if not len(library.foreground):
            nothing = torch.zeros(len(scenes), 1, 1, device=self.device)
            return Maps(nothing, nothing.flatten())
        looks, first = self._look(scenes, library)
        soft = self._draft(looks, first, library)[:, 0]
        with self.clock.stage("refine", self.device):
            if library.head:
                maps = self._smoothed(looks, self._drawn(looks, self._head_of(library)))
                drafts = functional.interpolate(soft[:, None], scale_factor=2, mode="bilinear")
                drawn = self._blended(looks, maps, self.backbone.side)
                soft = torch.lerp(drafts[:, 0], drawn, library.head_weight)
            clarity = levels.stability(soft, margin=CLARITY_MARGIN)
            # A blank picture still has features, of the patches' positions, and they look like a blob.
            pixels = looks.pixels[:, 0]
            blank = (pixels.amax((1, 2)) - pixels.amin((1, 2))).amax(1) <= BLANK_RANGE
            present = (clarity >= LEAST_CLARITY) & ~blank
            return Maps(soft * present[:, None, None], clarity * present)

    def _head_of(self, library: Library) -> Head:
        if self._head is None or self._head[0] is not library:
            self._head = library, Head.from_weights(library.head)
        return self._head[1]

    def _look(self, scenes: Sequence[Scene], library: Library) -> tuple[Looks, Tensor]:
        """Both backbone passes, and the vote on the first."""
        pixels = self.resized(scenes)
        features = self.upright_features(scenes, pixels)
        first = self._voted(features, library)
        sizes = torch.tensor([scene.pixels.shape[1::-1] for scene in scenes])
        boxes = zoom_boxes(first, sizes.to(self.device, non_blocking=True))
        if not self.uses("zoom"):
            return Looks(pixels[:, None], features[:, None], boxes), first
        crops = self.resized(scenes, boxes)
        closer = self.embed(crops, [scene.key("zoom") for scene in scenes])
        return Looks(
            torch.stack([pixels, crops], 1), torch.stack([features, closer], 1), boxes
        ), first

    def _voted(self, features: Tensor, library: Library) -> Tensor:
        with self.clock.stage("vote", self.device):
            shares = self.vote(features[:, None], library, self.top_k(library))
            if self.uses("diffusion"):
                centred = features - features.mean((1, 2), keepdim=True)
                shares = shares + ops.diffuse(centred, shares)
            maps = levels.stretch(shares)
            if self.uses("contrast"):
                maps = maps + CONTRAST_WEIGHT * levels.stretch(border_contrast(features))
            return maps

    def _draft(self, looks: Looks, first: Tensor, library: Library) -> Tensor:
        """Masks without the head, as each look sees them, to be cut at one half."""
        later = [self._voted(features, library) for features in looks.features.unbind(1)[1:]]
        with self.clock.stage("refine", self.device):
            maps = self._in_each_look(looks, self._smoothed(looks, torch.stack([first, *later], 1)))
            low, high = (level[:, None] for level in levels.two_levels(maps[:, 0]))
            maps = levels.rescale(maps, low, high)
            relative = levels.relative_to_neighbours(maps, DRAFT_RADIUS, DRAFT_FLOOR)
            return ((relative - DRAFT_CUT) / (2 - 2 * DRAFT_CUT) + 0.5).clamp(0, 1)

    def _drawn(self, looks: Looks, head: Head) -> Tensor:
        return head.probabilities(looks.features.flatten(0, 1)).unflatten(0, (len(looks.boxes), -1))

    def _smoothed(self, looks: Looks, maps: Tensor) -> Tensor:
        rounds = {} if self.uses("colour") else {"rounds": 0}
        smoothed = ops.smooth(looks.pixels.flatten(0, 1), maps.flatten(0, 1), **rounds)
        return smoothed.unflatten(0, maps.shape[:2])

    def _blended(self, looks: Looks, maps: Tensor, side: int) -> Tensor:
        weight = CROP_WEIGHT if self.uses("zoom") else 0.0
        return ops.paste(maps[:, 0], maps[:, -1], looks.boxes, side, weight)

    def _in_each_look(self, looks: Looks, maps: Tensor) -> Tensor:
        """The blend of both looks, over the whole picture and over the crop."""
        whole = self._blended(looks, maps, maps.shape[-1])
        crop = torch.lerp(seen_through(maps[:, 0], looks.boxes), maps[:, -1], CROP_WEIGHT)
        return torch.stack([whole, crop], 1)[:, : maps.shape[1]]
