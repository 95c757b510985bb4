"""The method as one object: fit it on pictures, then label pictures with it."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch

from rise_fast import recipes
from rise_fast.backbone import Backbone
from rise_fast.devices import choose_device, computing_in, free_memory
from rise_fast.engine import Engine, Loaded, OnError, report_failure
from rise_fast.errors import ImageError, RiseError, RiseWarning
from rise_fast.inputs.guides import Guides
from rise_fast.inputs.listing import sample
from rise_fast.inputs.sources import Images, Source, is_streamed, sources_of
from rise_fast.kept_pictures import KeptPictures
from rise_fast.library import Library
from rise_fast.progress import track
from rise_fast.recipes.base import Maps, Scene
from rise_fast.recipes.embedding import Embedder
from rise_fast.refine.levels import stability
from rise_fast.refine.sam import SamRefiner
from rise_fast.result import Result
from rise_fast.scene_reader import SceneReader
from rise_fast.settings import Settings, StrPath

type StepRunner = Callable[[str, Sequence[Source], tuple[Any, ...], OnError], Iterable[Any]]

MOST_VIEWS_AT_ONCE = 96
BYTES_PER_FEATURE = 48  # a view's peak working memory, for each number of its features
STEP_TITLES = {"mine": "Mining", "teach": "Drafting"}


class Labeler(Engine):
    """Takes the options of `Settings` as keywords, and a `library` (or its path) to label with."""

    def __init__(
        self, *, library: Library | StrPath | None = None, progress: bool = False, **options: Any
    ) -> None:
        asked = Settings(**options)
        device = choose_device(asked.device)
        given = (
            library if library is None or isinstance(library, Library) else Library.load(library)
        )
        self.settings = settings = recipes.resolve(asked, given)
        self._guides = None if settings.coarse_masks is None else Guides(settings.coarse_masks)
        self.backbone = Backbone(
            str(settings.backbone), device, settings.precision, settings.runtime
        )
        super().__init__(device, settings.batch_size or self._fitting_batch(), progress)

        budget = free_memory(device) / 4 if settings.cache_gb is None else settings.cache_gb * 1e9
        self._embed = Embedder(self.backbone, self.clock, int(budget))
        self._pictures = KeptPictures()
        self._recipe = recipes.RECIPES[str(settings.recipe)](settings, self._embed, self.clock)
        self.align_corners = self._recipe.align_corners and not settings.sam
        self._sam = (
            SamRefiner(str(settings.sam), device, settings.precision) if settings.sam else None
        )
        self._library: Library | None = None
        self._sampled: dict[str, int] = {}  # each name's place in the last fit
        if given is not None:
            self.library = given

    def __reduce__(self) -> tuple[Callable[[], "Labeler"], tuple[()]]:
        """Another process gets the settings and the library, and loads the networks for itself."""
        library = self._library and self._library.to("cpu")
        return partial(Labeler, library=library, **vars(self.settings)), ()

    @property
    def library(self) -> Library:
        if self._library is None:
            raise RiseError("this Labeler has no library yet: call fit(), or pass library=")
        return self._library

    @library.setter
    def library(self, library: Library) -> None:
        self._adopt(library)
        self._forget()  # another library votes otherwise

    def _adopt(self, library: Library) -> None:
        library.check_backbone(self.backbone.identity)
        recipes.resolve(self.settings, library)
        size = len(library.foreground) + len(library.background)
        if size and self._recipe.top_k(library) > size:
            raise RiseError(
                f"top_k is {self.settings.top_k}, but the library has {size} prototypes"
            )
        if doubt := library.survey.get("doubt"):
            warnings.warn(doubt, RiseWarning, stacklevel=3)
        self._library = library.to(self.device)

    def fit(
        self, images: Images, on_error: OnError = None, runner: StepRunner | None = None
    ) -> Self:
        """Builds the library from a seeded sample of `images`, which are as in `predict`.

        A `runner` takes the place of `run_step`, to spread the work over other machines.
        """
        survey = self._survey(sources_of(images), runner or self.run_step, on_error)
        self._forget()
        with torch.no_grad(), computing_in(torch.float32, self.device), ExitStack() as on_failure:
            on_failure.callback(self._forget)  # or the old library would get these votes
            fitted = self._recipe.fit(survey)
            recorded = {name: getattr(self.settings, name) for name in recipes.RECORDED}
            account = {"images": survey.count, "examples": survey.examples, **fitted.survey}
            self._adopt(
                replace(fitted, backbone=self.backbone.identity, settings=recorded, survey=account)
            )
            on_failure.pop_all()
        self._sampled = {source.name: place for place, source in enumerate(survey.sources)}
        return self

    def kept_first[Named: Source](self, sources: Iterable[Named]) -> Iterator[Named]:
        """Those whose features fitting kept, then the others. `sources` is gone through twice.

        Mixed, they would give the backbone batches of every size, and a GPU makes a plan and a
        graph for each.
        """
        sampled = self._sampled if self._embed.kept_bytes else {}
        if sampled:
            kept = (source for source in sources if source.name in sampled)
            yield from sorted(kept, key=lambda source: sampled[source.name])
        yield from (source for source in sources if source.name not in sampled)

    def predict(self, images: Images, on_error: OnError = None) -> list[Result]:
        # To list a stream would hold up its first picture until the last.
        if not self._embed.kept_bytes or is_streamed(images):
            return super().predict(images, on_error)
        sources = [copy(source) for source in sources_of(images)]  # one object for each place
        places = {id(source): place for place, source in enumerate(sources)}
        results = super().predict(list(self.kept_first(sources)), on_error)
        return sorted(results, key=lambda result: places[id(result.source)])

    def run_step(
        self, step: str, sources: Sequence[Source], arguments: tuple[Any, ...], on_error: OnError
    ) -> Iterator[Any]:
        """One step of fitting, which takes one view of each picture and gives it an outcome."""
        method = getattr(self._recipe, step)
        local = [item.to(self.device) if isinstance(item, Library) else item for item in arguments]
        self._embed.keeping = True
        try:
            for _, outcomes in self._in_batches(
                lambda scenes: method(scenes, *local), sources, on_error, self.settings.views or 1
            ):
                self._trim_pictures()
                yield from outcomes
        finally:
            self._embed.keeping = False

    def _survey(
        self, sources: Iterable[Source], runner: StepRunner, on_error: OnError
    ) -> "_Survey":
        unguided = 0

        def guided() -> Iterator[Source]:
            nonlocal unguided
            for source in sources:
                if self._guides is None or self._guides.cover(source.name):
                    yield source
                else:
                    unguided += 1

        chosen = sample(guided(), self.settings.fit_images or 1, self.settings.seed)
        if not chosen and unguided:
            raise RiseError(f"no mask in {self.settings.coarse_masks} has the stem of a picture")
        if not chosen:
            raise RiseError("there are no pictures to fit on")
        return _Survey(chosen, len(chosen), unguided > 0, runner, on_error, self.progress)

    def results(self, sources: Iterable[Source], on_error: OnError) -> Iterator[Result]:
        _ = self.library  # fails before any picture is read
        return super().results(sources, on_error)

    def _label(self, scenes: Sequence[Scene]) -> Maps:
        maps = self._recipe.label(scenes, self.library)
        if self._sam is None:
            return maps
        with self.clock.stage("sam", self.device):
            pictures = [
                scene.pixels if scene.detailed is None else scene.detailed for scene in scenes
            ]
            soft = self._sam(pictures, maps.soft, self._recipe.align_corners)
            return Maps(soft, (maps.confidence * stability(soft)).sqrt())

    def _load(self, source: Source) -> tuple[Source, Loaded | ImageError]:
        kept = self._pictures.find(source, last_use=not self._embed.keeping)
        return super()._load(source) if kept is None else (source, kept)

    def _on_device(self, loaded: Loaded) -> Loaded:
        moved = super()._on_device(loaded)
        if self._embed.keeping and self.device.type == "cuda":  # on a CPU, reading is not the limit
            self._pictures.keep(moved)
            self._trim_pictures()
        return moved

    def _trim_pictures(self) -> None:
        """Features cost more to make again, so pictures get the room that they leave."""
        self._pictures.shrink_to(self._embed.budget_bytes - self._embed.kept_bytes)

    def _reader(self) -> SceneReader:
        guided = self._embed.keeping or self.settings.recipe == "coarse"
        guides = self._guides if guided else None
        return SceneReader(self._recipe.preparation(), self._embed.wants_keys, guides)

    def _release_memory(self) -> bool:
        had = self._embed.kept_bytes > 0 or len(self._pictures) > 0
        self._forget()
        self._embed.budget_bytes = 0
        return had

    def _forget(self) -> None:
        self._embed.forget()
        self._pictures = KeptPictures()

    def _fitting_batch(self) -> int:
        identity, device = self.backbone.identity, self.backbone.device
        if device.type == "cpu":
            return 1
        each = identity.grid**2 * identity.width * BYTES_PER_FEATURE
        views = min(free_memory(device) // 3 // each, MOST_VIEWS_AT_ONCE)
        return max(1, views // (self.settings.views or 2))


@dataclass
class _Survey:
    sources: list[Source]
    count: int
    examples: bool
    runner: StepRunner
    on_error: OnError
    progress: bool

    def __call__(self, step: str, *arguments: Any, most: int | None = None) -> list[Any]:
        sources, failures = self.sources[:most], []

        def leave_out(source: Source, error: ImageError) -> None:
            failures.append(error)
            self.sources = [other for other in self.sources if other != source]
            report_failure(source, error, self.on_error)

        running = self.runner(step, sources, arguments, leave_out)
        outcomes = list(track(running, STEP_TITLES[step], len(sources), self.progress))
        if not outcomes:
            raise RiseError(f"none of the pictures can be read. The first is {failures[0]}")
        return sorted(outcomes, key=lambda outcome: outcome.name)
