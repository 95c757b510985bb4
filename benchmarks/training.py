"""A training step at batch 36 and 352 pixels, augmentation included."""

import tempfile
from pathlib import Path

from benchmarks.common import DEVICE, ON_GPU, photo_folder, row, table, wall_seconds
from rise_fast.jobs.train import pair_up
from rise_fast.settings import TrainSettings
from rise_fast.student.network import SINetV2
from rise_fast.student.samples import Samples
from rise_fast.student.trainer import Trainer

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        photos = photo_folder(Path(scratch, "photos"), 36 * (10 if ON_GPU else 1))
        samples = Samples(pair_up(photos, photos), 352, DEVICE, progress=False)
    table("training", "first epoch, s", "ms a step")
    # Only a long run is compiled.
    for name, epochs in {"eager": 1, **({"compiled": 10_000} if ON_GPU else {})}.items():
        settings = TrainSettings(epochs=epochs)
        trainer = Trainer(
            SINetV2(settings.encoder, pretrained=False), samples, len(samples), settings, DEVICE
        )
        first, second = (
            wall_seconds(lambda trainer=trainer: list(trainer.epoch(1))) for _ in range(2)
        )
        row(name, first, 1000 * second / trainer.steps_per_epoch)
