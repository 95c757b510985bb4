"""What a training run leaves in its folder."""

import time
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from rise_fast.errors import import_extra
from rise_fast.inputs.masks import FOREGROUND_ABOVE, fitted_to, read_mask
from rise_fast.metrics import score, summarise
from rise_fast.settings import TrainSettings
from rise_fast.storage import Format
from rise_fast.student import Student
from rise_fast.student.samples import Pair
from rise_fast.student.trainer import Trainer
from rise_fast.student.weights import FILE_NAME, save_student

CHECKPOINT = Format("checkpoint", 1)
CHECKPOINT_NAME = "checkpoint.safetensors"
MOST_TIME_SAVING = 0.1  # of the run's; short epochs share a checkpoint
SHOWN_SAMPLES, SAMPLE_SIDE = 4, 256


class Scribe:
    """Writes the curves, the sample pictures, the checkpoint and, if asked, the best student."""

    def __init__(
        self,
        folder: Path,
        trainer: Trainer,
        settings: TrainSettings,
        done: dict[str, Any],
        pairs: list[Pair],
        validation: list[Pair],
    ) -> None:
        self._folder, self._trainer, self._settings, self._done = folder, trainer, settings, done
        self._shown = [pair.picture for pair in pairs[:: -(-len(pairs) // SHOWN_SAMPLES)]]
        self._validation = validation
        writer = import_extra("torch.utils.tensorboard", "train").SummaryWriter
        self._board = writer(folder / "tensorboard", purge_step=done["epoch"] + 1)
        self._next_save = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._board.close()

    def end_epoch(self, epoch: int, loss: float, device: torch.device) -> None:
        # A copy, because the trainer's graph holds the addresses of its weights.
        settings, network = self._settings, deepcopy(self._trainer.network)
        student = Student(
            (network, settings.side), device=str(device), precision=settings.precision
        )
        curves = {"loss": loss, "learning_rate": self._trainer.learning_rate(epoch)}
        if self._validation:
            curves |= self._validate(student)
        for name, value in curves.items():
            self._board.add_scalar(name, value, epoch)
        for result in student.stream(self._shown, lambda *_: None):
            picture = np.asarray(result.overlay(SAMPLE_SIDE))
            self._board.add_image(
                f"samples/{ascii(result.name)[1:-1]}", picture, epoch, dataformats="HWC"
            )

        if settings.keep == "best" and epoch == 1:
            self._save(epoch)  # a student never stands in the folder without a checkpoint
        if settings.keep == "best" and curves["validation/s_measure"] > self._done["best"]:
            save_student(network, settings.side, self._folder / FILE_NAME)
            self._done["best"] = curves["validation/s_measure"]
            self._next_save = 0
        if epoch == settings.epochs or time.perf_counter() >= self._next_save:
            self._save(epoch)

    def _save(self, epoch: int) -> None:
        started, path = time.perf_counter(), self._folder / CHECKPOINT_NAME
        CHECKPOINT.save(
            path, self._trainer.state(), self._done | {"epoch": epoch}, sole_writer=True
        )
        self._next_save = started + (time.perf_counter() - started) / MOST_TIME_SAVING

    def _validate(self, student: Student) -> dict[str, float]:
        results = student.stream(pair.picture for pair in self._validation)
        scores = []
        for pair, result in zip(self._validation, results, strict=True):
            truth = fitted_to(read_mask(pair.mask.path), result.size, pair.mask.path)
            scores.append(score(result.mask * np.uint8(255), truth > FOREGROUND_ABOVE))
        means = summarise(scores)
        return {f"validation/{name}": means[name] for name in ("s_measure", "mae")}
