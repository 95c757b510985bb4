"""`train`: teaches a SINet-V2 student from pictures and masks."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed

from rise_fast.devices import choose_device
from rise_fast.errors import ImageError, RiseError, RiseWarning, some_of
from rise_fast.inputs.listing import Listing, stem_key
from rise_fast.jobs.evaluate import list_masks
from rise_fast.jobs.summary import Summary
from rise_fast.progress import track
from rise_fast.runs.folder import RunFolder, try_lock
from rise_fast.settings import StrPath, TrainSettings
from rise_fast.storage import checksum
from rise_fast.student.network import SINetV2
from rise_fast.student.samples import Pair, Samples, unreadable
from rise_fast.student.scribe import CHECKPOINT, CHECKPOINT_NAME, Scribe
from rise_fast.student.trainer import Trainer
from rise_fast.student.weights import FILE_NAME, save_student

FREE_TO_CHANGE = ("epochs", "device", "precision", "validation_images", "validation_masks")


def train(
    images: StrPath, masks: StrPath, out: StrPath, *, progress: bool = False, **options: Any
) -> Summary:
    """Trains into the folder `out`, or goes on from the checkpoint there.

    `masks` is a run folder or any folder of masks. `options` are those of `TrainSettings`.
    """
    started, settings, folder = time.perf_counter(), TrainSettings(**options), Path(out)
    pairs = pair_up(images, masks, settings.min_confidence)
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch.inference_mode(False))  # which also switches gradients on
        rank, ranks, device = stack.enter_context(_ranks(settings.device))
        if len(pairs) < ranks:
            raise RiseError(f"{ranks} processes cannot share {len(pairs)} pictures")
        leads = rank == 0
        validation, unusable = _validation(settings) if leads else ([], [])
        if leads:
            stack.enter_context(_claimed(folder))
        identity = _identity(settings, pairs)
        tensors, done = _read_checkpoint(folder, identity)
        if done["epoch"] > settings.epochs:
            raise RiseError(
                f"{folder} has had {done['epoch']} epochs, and cannot go back to "
                f"{settings.epochs}. Ask for as many or more, or choose another folder"
            )

        torch.default_generator.manual_seed(settings.seed)
        network = SINetV2(settings.encoder, pretrained=not (tensors or settings.random_encoder))
        samples = Samples(pairs[rank::ranks], settings.side, device, progress and leads)
        summary = _count_samples(samples, ranks)
        for error in unusable:
            summary.add_failure(error.name, error.cause)
        trainer = Trainer(network, samples, summary.labelled, settings, device)
        if tensors:
            trainer.restore(tensors)
        scribe = Scribe(folder, trainer, settings, done, pairs, validation) if leads else None
        stack.enter_context(scribe or nullcontext())

        for epoch in range(done["epoch"] + 1, settings.epochs + 1):
            title, steps = f"Epoch {epoch}/{settings.epochs}", trainer.steps_per_epoch
            try:
                losses = list(track(trainer.epoch(epoch), title, steps, progress and leads, "step"))
            except torch.OutOfMemoryError:
                raise RiseError(
                    f"a batch of {settings.batch_size} does not fit in memory"
                ) from None
            loss = float(torch.stack(losses).mean())
            if not np.isfinite(loss):
                raise RiseError(f"the loss is not finite in epoch {epoch}; lower the learning rate")
            if scribe:
                scribe.end_epoch(epoch, loss, device)
        if leads and settings.keep == "last":
            save_student(network, settings.side, folder / FILE_NAME)
    summary.seconds = time.perf_counter() - started
    return summary


def pair_up(images: StrPath, masks: StrPath, least_confidence: float = 0) -> list[Pair]:
    pictures, labels = Listing(images), list_masks(masks)
    pairs = [Pair(picture, mask) for picture in pictures if (mask := labels.find(picture.name))]
    if not pairs:
        raise RiseError(f"no mask in {masks} has the stem of a picture in {images}")
    for ours, theirs, fault in (
        (pictures, labels, "pictures have no mask"),
        (labels, pictures, "masks have no picture"),
    ):
        if len(ours) > len(pairs):
            named = some_of(entry.name for entry in ours if not theirs.find(entry.name))
            warnings.warn(f"{len(ours) - len(pairs)} {fault}: {named}", RiseWarning, stacklevel=3)
    if least_confidence > 0:
        run = RunFolder(Path(masks).parent if Path(masks).name == "masks" else masks)
        confident = {stem_key(record["image"]) for record in run.labelled(least_confidence)}
        pairs = [pair for pair in pairs if stem_key(pair.mask.name) in confident]
        if not pairs:
            raise RiseError(f"no mask in {masks} has a confidence of {least_confidence} or more")
    return pairs


def _validation(settings: TrainSettings) -> tuple[list[Pair], list[ImageError]]:
    """The pairs to score, and the faults of the others, which would else end the first epoch."""
    if not (settings.validation_images and settings.validation_masks):
        return [], []
    pairs = pair_up(settings.validation_images, settings.validation_masks)
    faults = unreadable(pairs, settings.side)
    if len(faults) == len(pairs):
        raise RiseError(f"no validation pair can be read: {some_of(faults.values())}")
    return [pair for pair in pairs if pair not in faults], list(faults.values())


@contextmanager
def _ranks(device_name: str) -> Iterator[tuple[int, int, torch.device]]:
    """This process's rank, the number of ranks, and its device. `torchrun` sets the variables."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0, 1, device
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size(), device
    finally:
        distributed.destroy_process_group()


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    if (folder / FILE_NAME).exists() and not (folder / CHECKPOINT_NAME).exists():
        raise RiseError(f"will not overwrite {folder / FILE_NAME}. Choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as lock:
        if not try_lock(lock):
            raise RiseError(f"another run is training in {folder} now")
        yield


def _identity(settings: TrainSettings, pairs: list[Pair]) -> dict[str, Any]:
    fixed = {name: value for name, value in asdict(settings).items() if name not in FREE_TO_CHANGE}
    files = [(entry.name, entry.size) for pair in pairs for entry in pair]
    return fixed | {"pictures and masks": checksum(ascii(files).encode())}


def _read_checkpoint(
    folder: Path, identity: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    if not (folder / CHECKPOINT_NAME).exists():
        return {}, {"epoch": 0, "best": -1.0, "settings": identity}
    tensors, done = CHECKPOINT.load(folder / CHECKPOINT_NAME)
    for name, value in identity.items():
        if (before := done["settings"].get(name)) != value:
            raise RiseError(
                f"{folder} was trained with {name} {before}, not {value}. "
                "Repeat its settings, or choose another folder"
            )
    return tensors, done


def _count_samples(samples: Samples, ranks: int) -> Summary:
    shares: list[Any] = [(len(samples), samples.failures)] * ranks
    if ranks > 1:
        distributed.all_gather_object(shares, shares[0])
    summary = Summary(labelled=sum(count for count, _ in shares))
    for error in (error for _, failures in shares for error in failures):
        summary.add_failure(error.name, error.cause)
    if not all(count for count, _ in shares):
        causes = some_of(f"{name}: {cause}" for name, cause in summary.failures.items())
        raise RiseError(f"too few pairs can be read: {causes}")
    return summary
