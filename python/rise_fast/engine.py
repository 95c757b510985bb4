"""Streams pictures through a model: reader threads ahead of it, batches on the device, results
behind it. `Labeler` and `Student` are both built on this."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rise_fast.concurrency import batches, core_count, map_ahead
from rise_fast.devices import computing_in, describe, keep_freed_memory
from rise_fast.errors import ImageError, RiseError
from rise_fast.inputs.sources import Images, Source, sources_of
from rise_fast.processes import Processes
from rise_fast.progress import track
from rise_fast.recipes.base import Maps, Scene
from rise_fast.result import Result
from rise_fast.scene_reader import SceneReader
from rise_fast.stopwatch import Stopwatch

type OnError = Callable[[Source, ImageError], None] | None

FEWEST_PROCESSES, MOST_PROCESSES = 6, 16  # threads alone keep four cores busy


class Loaded(NamedTuple):
    source: Source
    size: tuple[int, int]
    scene: Scene


class Engine(ABC):
    align_corners = False

    def __init__(self, device: torch.device, batch_size: int, progress: bool) -> None:
        self.device, self.batch_size, self.progress = device, batch_size, progress
        self.clock = Stopwatch()
        self.processes = Processes(_process_count(device), preloaded="rise_fast.jobs.label")
        keep_freed_memory()

    def predict(self, images: Images, on_error: OnError = None) -> list[Result]:
        """One result for each picture, in order.

        `images` is a folder, a list file, a picture, or any iterable of paths, Pillow images,
        arrays or tensors. A picture that cannot be used raises `ImageError`, unless `on_error` is
        given: that is then called with the picture's source and the error, and the others go on.
        """
        return list(self.stream(images, on_error))

    def stream(self, images: Images, on_error: OnError = None) -> Iterator[Result]:
        """`predict` in constant memory: results come as they are ready."""
        sources = sources_of(images)
        total = len(images) if isinstance(images, list | tuple) else None
        total = len(sources) if isinstance(sources, Sized) else total
        return track(self.results(sources, on_error), "Labelling", total, self.progress)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """For Ray's `map_batches`: adds `mask` and `confidence` to a column `image` or `path`."""
        column = batch["image"] if "image" in batch else map(str, batch["path"])
        results = self.predict(list(column))
        masks = np.empty(len(results), object)
        for index, result in enumerate(results):
            masks[index] = result.mask
        confidence = np.array([result.confidence for result in results])
        return {**batch, "mask": masks, "confidence": confidence}

    @abstractmethod
    def _label(self, scenes: Sequence[Scene]) -> Maps: ...

    def _reader(self) -> SceneReader:
        return SceneReader()

    def _release_memory(self) -> bool:
        """Gives up what can be computed again. False if there was nothing."""
        return False

    def results(self, sources: Iterable[Source], on_error: OnError) -> Iterator[Result]:
        """`stream` on sources that have been listed already, with no progress bar."""
        waiting: Iterable[Result] = ()
        for batch, maps in self._in_batches(self._label, sources, on_error):
            # A GPU is given the next batch before we wait for this one.
            done, waiting = waiting, self._collect(batch, _download(maps), on_error)
            yield from done
            if self.device.type == "cpu":
                yield from waiting
        yield from waiting

    def _collect(
        self, batch: list[Loaded], arrival: Callable[[], Maps], on_error: OnError
    ) -> Iterator[Result]:
        maps = arrival()
        for (source, size, scene), soft, confidence in zip(
            batch, maps.soft.numpy(), maps.confidence.tolist(), strict=True
        ):
            if isnan(confidence):
                cause = "the network's output is not finite; try precision fp32"
                report_failure(
                    source, ImageError(getattr(source, "path", source.name), cause), on_error
                )
                continue
            kept = soft.copy()  # a view would hold the batch's pinned memory
            soft_map = partial(np.asarray, kept)
            if scene.framing:
                soft_map = partial(scene.framing.restore, kept)
            yield Result(source.name, size, confidence, source, soft_map, self.align_corners)

    def _in_batches[Outcome](
        self,
        step: Callable[[Sequence[Scene]], Outcome],
        sources: Iterable[Source],
        on_error: OnError,
        lighter: int = 1,
    ) -> Iterator[tuple[list[Loaded], Outcome]]:
        """A step that is `lighter` than labelling takes that many times the pictures at once."""
        loaded = self._load_all(sources, on_error, 2 * lighter * self.batch_size)
        for batch in batches(loaded, lambda: lighter * self.batch_size):
            while batch:
                part = batch[: lighter * self.batch_size]
                try:
                    with torch.no_grad(), computing_in(torch.float32, self.device):
                        outcome = step([self._on_device(item).scene for item in part])
                except torch.OutOfMemoryError:
                    if len(part) <= lighter and not self._release_memory():
                        raise RiseError(
                            f"{describe(self.device)} has too little free memory for one image"
                        ) from None
                    self.batch_size = max(1, len(part) // lighter // 2)
                    continue
                yield part, outcome
                batch = batch[len(part) :]

    def _on_device(self, loaded: Loaded) -> Loaded:
        pixels = loaded.scene.pixels.to(self.device, non_blocking=self.device.type == "cuda")
        return loaded._replace(scene=replace(loaded.scene, pixels=pixels))

    def _load_all(
        self, sources: Iterable[Source], on_error: OnError, ahead: int
    ) -> Iterator[Loaded]:
        join_stream = None
        if self.device.type == "cuda":
            ahead = max(ahead, core_count())
            # The caller's stream may still be writing a picture that lies on the GPU.
            join_stream = partial(torch.cuda.set_stream, torch.cuda.current_stream(self.device))
        for source, loaded in map_ahead(self._load, sources, ahead, join_stream):
            if isinstance(loaded, ImageError):
                report_failure(source, loaded, on_error)
            else:
                yield loaded

    def _load(self, source: Source) -> tuple[Source, Loaded | ImageError]:
        with self.clock.stage("read"):
            try:
                size, scene = self._reader().read(source, self.processes)
            except ImageError as error:
                return source, error
            if self.device.type == "cuda" and scene.pixels.is_cpu:
                scene = replace(scene, pixels=_pinned(scene.pixels))
            return source, Loaded(source, size, scene)


def report_failure(source: Source, error: ImageError, on_error: OnError) -> None:
    if on_error is None:
        raise error
    on_error(source, error)


def _process_count(device: torch.device) -> int:
    """Only a GPU outruns the reader threads. A frozen program has no interpreter to start."""
    helps = device.type == "cuda" and core_count() >= FEWEST_PROCESSES
    return min(core_count(), MOST_PROCESSES) if helps and not hasattr(sys, "frozen") else 0


def _pinned(pixels: Tensor) -> Tensor:
    pinned = torch.empty(pixels.shape, dtype=pixels.dtype, pin_memory=True)
    np.copyto(pinned.numpy(), pixels.numpy())  # torch's copy would start threads for each reader
    return pinned


def _download(maps: Maps) -> Callable[[], Maps]:
    """Starts the copy to the host, and returns the way to wait for it."""
    # A sum is NaN if any term is, so the confidence can carry the fault.
    confidence = maps.confidence + 0 * maps.soft.sum((1, 2))
    copied = Maps(*(Tensor.to(item, "cpu", non_blocking=True) for item in (maps.soft, confidence)))
    if maps.soft.is_cpu:
        return lambda: copied
    arrived = torch.cuda.current_stream(maps.soft.device).record_event()

    def wait() -> Maps:
        arrived.synchronize()
        return copied

    return wait
