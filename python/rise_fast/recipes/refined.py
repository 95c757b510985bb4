"""The refined recipe: RISE drafts the masks, and a head trained on the best drafts redraws them.

Each picture is looked at twice: whole, and zoomed in on what the vote found. docs/method.md gives
the reason for every step.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import isnan
from statistics import median
from typing import Any, ClassVar

import torch
from torch import Tensor

from rise_fast import ops
from rise_fast.graphs import Graphed
from rise_fast.library import Library
from rise_fast.recipes.base import Maps, Recipe, Scene, Survey, keys_of
from rise_fast.recipes.clustering import split
from rise_fast.recipes.embedding import Embedder
from rise_fast.recipes.selection import Find, select
from rise_fast.refine import levels
from rise_fast.refine.contrast import arch_of, border_contrast
from rise_fast.refine.drafting import Drafter, clarity_of
from rise_fast.refine.framing import find_framing
from rise_fast.refine.head import Head
from rise_fast.refine.lessons import Lesson, Round, learn
from rise_fast.refine.looks import Looks
from rise_fast.refine.prototypes import spread_prototypes
from rise_fast.refine.zoom import zoom_boxes
from rise_fast.settings import Settings
from rise_fast.stopwatch import Stopwatch

PROTOTYPES_PER_SIDE, MOST_PER_PICTURE = 1024, 128
CLUSTER_WEIGHT = 0.3
CLUSTER_BORDER_LIMIT = 0.15  # a cut that takes this much of the border has no say
COARSE_CUT, COARSE_BAND = 0.65, (0.575, 0.175)  # the band's middle and half its width

MOST_LESSONS = 512
ROOM_FOR_LESSONS = 4e9  # with a smaller cache than this, a GPU keeps them on the host
ROUNDS = Round(0.8, 1.0), Round(0.9, 2.5)
MOST_EXAMPLES, EXAMPLE_ROUND, EXAMPLE_WEIGHT = 64, Round(1.0, 15), 0.75

CLEAR_OBJECT = 0.42  # some draft reaches this, if the folder shows any object
CLEAR_FOLDER = 0.5  # and most do, if it suits the method

_DOUBT = "these pictures do not separate into an object and its surroundings"
_ADVICE = "A few coarse masks (--coarse-masks) can show what to look for"
NO_OBJECTS = f"{_DOUBT}, so all masks are empty. {_ADVICE}"
POOR_OBJECTS = f"{_DOUBT} well, so many masks will be poor. {_ADVICE}"


class Refined(Recipe):
    defaults: ClassVar[dict[str, Any]] = {
        "backbone": "dinov2-base",
        "top_k": None,
        "clustering": "spectral",
        "filter": "median",
        "without": (),
        "fit_images": 1024,
    }

    def __init__(self, settings: Settings, embed: Embedder, clock: Stopwatch) -> None:
        super().__init__(settings, embed, clock)
        self._without = settings.without or ()
        self._drafter = Drafter(self._without)
        self._spread, self._zoom_boxes = Graphed(self._drafter.spread), Graphed(zoom_boxes)
        self._finishers: dict[Library, Graphed[tuple[Tensor, Tensor]]] = {}

    def preparation(self) -> Callable[[Scene], Scene] | None:
        return None if "trim" in self._without else _trimmed

    def fit(self, survey: Survey) -> Library:
        # A few masks are examples to follow. Many are another method's output, to be improved on.
        guided = self.settings.coarse_masks is not None
        trusted = guided and (survey.examples or survey.count <= MOST_EXAMPLES)
        rule = "none" if trusted else str(self.settings.filter)
        expected = survey.count if rule == "none" else max(1, survey.count // 2)
        count = min(max(round(PROTOTYPES_PER_SIDE / expected), 1), MOST_PER_PICTURE)
        nothing = torch.empty(0, self.backbone.width)
        without_objects = Library(nothing, nothing, survey={"doubt": NO_OBJECTS})

        finds = [find for find in survey("mine", count) if not isnan(find.similarity)]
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
        if "head" in self._without:
            return library

        rounds, seed = (EXAMPLE_ROUND,) if trusted else ROUNDS, self.settings.seed
        with self.clock.stage("train", self.device):
            head = learn(lessons, rounds, self._drafter.drawn, self.device, seed, survey.progress)
        # With few lessons the head errs as often as the drafts, though in other places.
        weight = EXAMPLE_WEIGHT if trusted else 0.25 + 0.55 * len(lessons) / (len(lessons) + 40)
        return replace(library, head=dict(head.state_dict()), head_weight=weight)

    def mine(self, scenes: Sequence[Scene], count: int) -> list[Find]:
        features = self.upright_features(scenes)
        with self.clock.stage("mine", self.device):
            masks, flaws = self.guides(scenes, self.backbone.grid), [0.0] * len(scenes)
            if masks is None:
                own = self._own_evidence(features)
                masks, flaws = own > COARSE_CUT, (1 - levels.stability(own, *COARSE_BAND)).tolist()
            mined = ops.mine(features, masks=masks)
            finds = self.finds(scenes, mined.similarity, *spread_prototypes(features, mined, count))
        return [replace(find, flaw=flaw) for find, flaw in zip(finds, flaws, strict=True)]

    def teach(self, scenes: Sequence[Scene], library: Library, trusted: bool) -> list[Lesson]:
        looks, votes = self._look(scenes, library)
        given = self.guides(scenes, self.backbone.side // 2) if trusted else None
        with self.clock.stage("refine", self.device):
            if given is None:
                maps = self._drafter.draft(looks, votes)
                clarity = clarity_of(maps[:, 0], looks)
            else:
                maps = looks.seen_in_each(given.float())
                clarity = torch.ones_like(looks.boxes[:, 0])
        clarity = clarity + 0 * looks.features.amax((1, 2, 3, 4))  # NaN where they are not finite
        home = self.device if self.embed.budget_bytes >= ROOM_FOR_LESSONS else "cpu"
        looks, masks = (
            looks._replace(features=looks.features.half()).to(home),
            (maps > 0.5).to(home),
        )
        return [
            Lesson(scene.name, looks.of_image(index), masks[index].clone(), value)
            for index, (scene, value) in enumerate(zip(scenes, clarity.tolist(), strict=True))
        ]

    def label(self, scenes: Sequence[Scene], library: Library) -> Maps:
        if not len(library.foreground):
            nothing = torch.zeros(len(scenes), 1, 1, device=self.device)
            return Maps(nothing, nothing.flatten())
        if library not in self._finishers:
            head = Head.from_weights(library.head) if library.head else None
            finish = partial(self._drafter.finish, head, library.head_weight)
            self._finishers = {library: Graphed(finish)}
        looks, votes = self._look(scenes, library)
        with self.clock.stage("refine", self.device):
            return Maps(*self._finishers[library](votes, *looks))

    def _own_evidence(self, features: Tensor) -> Tensor:
        """Where a picture's object is, judged from that picture alone."""
        cut = split(features, str(self.settings.clustering), self.settings.seed).float()
        say = (1 - arch_of(cut).mean(1) / CLUSTER_BORDER_LIMIT).clamp_min(0)[:, None, None]
        evidence = levels.stretch(border_contrast(features)) + CLUSTER_WEIGHT * say * cut
        return levels.rescale(evidence, *levels.two_levels(evidence))

    def _look(self, scenes: Sequence[Scene], library: Library) -> tuple[Looks, Tensor]:
        """Both backbone passes, and the vote on each."""
        pixels = self.resized(scenes)
        features = self.upright_features(scenes, pixels)
        vote = partial(self._voted, library=library)
        voted = self.embed.once(vote, features, keys_of(scenes, "upright vote"))
        sizes = torch.tensor([scene.pixels.shape[1::-1] for scene in scenes])
        boxes = self._zoom_boxes(voted, sizes.to(self.device, non_blocking=True))
        if "zoom" in self._without:
            return Looks(pixels[:, None], features[:, None], boxes), voted[:, None]
        # Kept features belong to the box that they were cut by, even if rounding moves it now.
        boxes = self.embed.once(torch.clone, boxes, keys_of(scenes, "box"))
        crops = self.resized(scenes, boxes)
        closer = self.embed(crops, keys_of(scenes, "zoom"))
        voted_closer = self.embed.once(vote, closer, keys_of(scenes, "zoom vote"))
        looks = Looks(torch.stack([pixels, crops], 1), torch.stack([features, closer], 1), boxes)
        return looks, torch.stack([voted, voted_closer], 1)

    def _voted(self, features: Tensor, library: Library) -> Tensor:
        with self.clock.stage("vote", self.device):
            return self._spread(
                features, self.vote(features[:, None], library, self.top_k(library))
            )


def _trimmed(scene: Scene) -> Scene:
    pixels = scene.pixels.cpu().numpy()
    if (framing := find_framing(pixels)) is None:
        return scene
    guide = None if scene.guide is None else framing.apply(scene.guide)
    content = torch.from_numpy(framing.apply(pixels))
    return replace(scene, pixels=content, guide=guide, framing=framing)
