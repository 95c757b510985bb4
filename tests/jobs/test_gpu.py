"""Whole jobs on the branches that only a GPU takes."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import rise_fast
from rise_fast import Labeler, Student
from rise_fast.jobs.info import check_kernels
from rise_fast.refine import head, lessons
from tests.helpers import blob, iou, read, write_photos

PICTURES, TRUTHS = zip(*map(blob, range(12)), strict=True)


@pytest.fixture(autouse=True)
def small_head(short_lessons, monkeypatch):
    monkeypatch.setattr(head, "CHANNELS", 16)  # a CPU without bf16 is slow to pretend it


def test_every_check_of_info_passes(gpu):
    assert set(check_kernels(torch.device(gpu)).values()) == {"ok"}


@pytest.mark.parametrize("recipe", ["refined", "rise"])
def test_replayed_masks_equal_the_first(gpu, tiny, recipe):
    options = {"device": gpu, "batch_size": 2}
    with torch.inference_mode():
        labeler = Labeler(backbone=tiny, recipe=recipe, cache_gb=0, **options).fit(PICTURES)
    fresh = Labeler(library=labeler.library, **options)
    first, again = (fresh.predict(PICTURES) for _ in range(2))
    for one, other, truth in zip(first, again, TRUTHS, strict=True):
        assert np.array_equal(one.probability, other.probability)
        assert iou(one.mask, truth) > 0.6


def test_refinement_and_the_heads_steps_are_captured(pretended_gpus, tiny):
    Labeler(backbone=tiny, batch_size=1).fit(PICTURES[:3]).predict(PICTURES[:3])
    assert {"sort", "convolution_backward", "pixel_shuffle"} <= pretended_gpus.captured


def test_a_full_gpu_trains_the_same_head_from_the_host(pretended_gpus, tiny, monkeypatch):
    monkeypatch.setattr(lessons, "train_head", train := Mock(wraps=lessons.train_head))
    digests = set()
    for free, home in ((10**9, "cuda"), (10**8, "cpu")):
        pretended_gpus.free = free
        digests.add(Labeler(backbone=tiny, batch_size=2).fit(PICTURES[:2]).library.digest)
        assert {look.device.type for look in train.call_args.args[0]} == {home}
    assert len(digests) == 1


def test_pictures_on_a_gpu_are_read_on_the_callers_stream(pretended_gpus, quick):
    with torch.cuda.stream(torch.cuda.Stream("cuda")):
        planes = torch.from_numpy(np.array(PICTURES[:2])).to("cuda").permute(0, 3, 1, 2)
        Labeler(**quick).fit(planes).predict(planes)
    assert pretended_gpus.streams == {"side"}


def test_kept_features_leave_the_backbone_whole_batches(
    gpu, tiny, tmp_path, monkeypatch, backbone_calls
):
    monkeypatch.setattr("rise_fast.recipes.refined.MOST_LESSONS", 4)
    photos, out = write_photos(tmp_path / "photos", 16), tmp_path / "out"
    rise_fast.label(photos, out, backbone=tiny, device=gpu, batch_size=4, fit_images=8)
    assert backbone_calls == [4] * 8
    assert all(iou(read(out / f"masks/{n:03}.png"), blob(n)[1]) > 0.6 for n in range(16))

    backbone_calls.clear()
    labeler = Labeler(backbone=tiny, device=gpu, batch_size=4, fit_images=8).fit(photos)
    results = labeler.predict(photos)
    assert backbone_calls == [4] * 8
    assert [result.name for result in results] == [f"{n:03}.png" for n in range(16)]
    assert all(iou(result.mask, blob(n)[1]) > 0.6 for n, result in enumerate(results))


def test_replayed_steps_train_as_plain_ones(pretended_gpus, tmp_path, monkeypatch):
    """A real GPU's gradients are not reproducible."""
    photos = write_photos(tmp_path / "photos", 4)
    options = {"encoder": "test_resnet", "random_encoder": True, "side": 64}
    options |= {"batch_size": 2, "decay_epoch": 4, "precision": "fp32"}
    rise_fast.train(photos, photos, tmp_path / "replayed", epochs=4, **options)
    assert {"convolution_backward", "_fused_adam_"} <= pretended_gpus.captured
    pretended_gpus.captured.clear()
    student = Student(tmp_path / "replayed", batch_size=2)
    first, again = (student.predict(PICTURES) for _ in range(2))
    assert np.array_equal(first[0].probability, again[0].probability)
    assert "convolution" in pretended_gpus.captured

    monkeypatch.setattr("rise_fast.graphs.CALLS_BEFORE_CAPTURE", 100)
    for epochs in (2, 4):  # which also resumes
        rise_fast.train(photos, photos, tmp_path / "plain", epochs=epochs, **options)
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "model.safetensors") for name in ("replayed", "plain"))
    )
