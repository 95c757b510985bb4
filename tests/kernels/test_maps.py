"""Resampling and smoothing."""

import numpy as np
import pytest
import torch
from PIL import Image

from rise_fast import ops
from rise_fast.jobs.info import check_kernels
from tests import reference
from tests.kernels.conftest import get


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("shape", "size"), [((5, 7), (43, 70)), ((9, 9), (4, 1)), ((1, 1), (3, 3))]
)
def test_upsample(target, random, shape, size, align_corners):
    values = random.random(shape, np.float32)
    soft = ops.upsample(target.put(values), size, None, align_corners)
    np.testing.assert_allclose(
        get(soft), reference.upsample(values, size, align_corners), atol=1e-5
    )
    assert torch.equal(ops.upsample(target.put(values), size, 0.5, align_corners), soft > 0.5)


@pytest.mark.parametrize("size", [(31, 40), (5, 4)])
def test_upsample_of_a_few_specks(target, random, size):
    for _ in range(8):
        values = random.random((9, 11), np.float32) ** 40 * (random.random((9, 11)) < 0.3) * 3
        expected = reference.upsample(values, size, False)
        np.testing.assert_allclose(get(ops.upsample(target.put(values), size)), expected, atol=1e-5)
        assert np.array_equal(get(ops.upsample(target.put(values), size, 0.1)), expected > 0.1)


@pytest.mark.parametrize("box", [(0, 0, 1, 1), (0.25, 0.125, 0.5, 0.875), (0.5, 0.5, 0.625, 0.625)])
@pytest.mark.parametrize("shape", [(80, 136), (8, 16)])
def test_crop_is_pillows_resize(target, random, shape, box):
    picture = random.integers(0, 256, (*shape, 3), np.uint8)
    in_pixels = tuple(np.multiply(box, shape[::-1] * 2))
    expected = np.asarray(
        Image.fromarray(picture).resize((21, 21), Image.Resampling.BILINEAR, in_pixels)
    )
    boxes = np.array([box, (box[2], box[1], box[0], box[3])], np.float32)
    plain, mirrored = get(ops.crop([target.put(picture)] * 2, target.put(boxes), 21)).astype(int)
    for found in (plain, mirrored[:, ::-1]):
        assert abs(found - expected).max() <= 1
        assert (found == expected).mean() > 0.9


def test_wild_boxes_stay_inside_the_picture(target):
    boxes = np.array([[np.nan] * 4, [-9, -9, 9, np.inf], [1, 1, 1, 1]], np.float32)
    picture = target.put(np.full((5, 6, 3), 77, np.uint8))
    assert (ops.crop([picture] * 3, target.put(boxes), 4) == 77).all()
    maps = target.put(np.ones((3, 4, 4), np.float32))
    assert (ops.paste(maps, maps, target.put(boxes), 9, 0.5) == 1).all()


def test_paste(target, random):
    wholes, crops = random.random((2, 2, 11, 11), np.float32)
    boxes = np.array([[0.2, 0.1, 0.7, 0.93], [0.81, 0.3, 0.14, 0.6]], np.float32)
    pasted = get(ops.paste(*map(target.put, (wholes, crops, boxes)), 37, 0.75))
    for found, *arguments in zip(pasted, wholes, crops, boxes, strict=True):
        np.testing.assert_allclose(found, reference.paste(*arguments, 37, 0.75), atol=1e-5)


@pytest.mark.parametrize("rounds", [0, 1, 4])
def test_smooth(target, random, rounds):
    pictures = random.integers(0, 60, (2, 38, 38, 3), np.uint8)
    pictures[:, 10:25, 14:] += np.uint8([150, 40, 0])
    pictures[1, :, :20] = 9  # a flat part, where the deviation is zero
    maps = random.random((2, 5, 5), np.float32)
    smoothed = get(ops.smooth(target.put(pictures), target.put(maps), rounds))
    for found, picture, values in zip(smoothed, pictures, maps, strict=True):
        np.testing.assert_allclose(found, reference.smooth(picture, values, rounds), atol=2e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("shape", [(6, 7), (10, 13)])  # one band, and more
def test_diffuse(target, random, dtype, shape):
    grids = np.stack([reference.planted_features(random, *shape, 20)[0] for _ in range(2)])
    features, maps = target.put(grids, dtype), random.random((2, *shape), np.float32)
    diffused = get(ops.diffuse(features, target.put(maps), 0.2))
    for found, grid, values in zip(diffused, get(features), maps, strict=True):
        np.testing.assert_allclose(
            found, reference.diffuse(grid, values, 0.2), atol=1e-4 + target.slack(dtype)
        )


def test_info_finds_every_kernel_right(target, full_size):
    assert set(check_kernels(torch.device(target.device)).values()) == {"ok"}
