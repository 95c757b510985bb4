"""The default recipe with real weights, on what real folders contain."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import rise_fast
from rise_fast import Labeler, RiseWarning
from rise_fast.scenes import make_scene
from tests.helpers import iou

SCENES = [make_scene(seed) for seed in range(12)]
PICTURE, TRUTH = make_scene(50)


def bare_ground(seed):
    return (
        make_scene(seed, (1920, 1440))[0]
        .crop((0, 0, 1920, 240))
        .resize((1280, 160))
        .crop((0, 0, 240, 160))
    )


@pytest.fixture(scope="module")
def labeler(tmp_path_factory):
    path = tmp_path_factory.mktemp("refined") / "library.safetensors"
    Labeler(backbone="dinov2-small").fit([picture for picture, _ in SCENES]).library.save(path)
    return Labeler(library=path)


def overlap(labeler, picture, truth):
    return iou(labeler.predict(picture)[0].mask, np.array(truth) > 0)


def side_by_side(images):
    return Image.fromarray(np.hstack(images))


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: ImageOps.expand(image, (0, 100)),
        lambda image: image.crop((int(np.nonzero(TRUTH)[1].min()) + 60, 0, 640, 480)),
        lambda image: image.resize((4000, 3000), Image.Resampling.BILINEAR),
    ],
    ids=["new picture", "black bars", "at the border", "12 megapixels"],
)
def test_a_saved_library_finds_the_creature(labeler, change):
    assert overlap(labeler, change(PICTURE), change(TRUTH)) > 0.75


@pytest.mark.parametrize("count", [2, 5], ids=["several objects", "panorama"])
def test_every_creature_is_found(labeler, count):
    """Each is only a few patches wide, so its legs are lost."""
    pictures, truths = zip(*(make_scene(60 + 5 * index) for index in range(count)), strict=True)
    found = np.split(labeler.predict(side_by_side(pictures))[0].mask, count, axis=1)
    assert (
        min(iou(mask, np.array(truth) > 0) for mask, truth in zip(found, truths, strict=True))
        > 0.45
    )


def test_a_tiny_object(labeler):
    picture, truth = np.array(PICTURE), np.array(TRUTH)
    ground = np.pad(picture[:40, :40], ((0, 1400), (0, 1880), (0, 0)), "symmetric")
    inside = np.pad(truth > 0, ((300, 660), (900, 380)))
    ground[inside] = picture[truth > 0]
    assert inside.mean() < 0.01
    assert overlap(labeler, ground, inside) > 0.6


def test_no_object_gives_an_empty_mask(labeler):
    noise = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    for result in labeler.predict([Image.new("RGB", (300, 200), "grey"), noise, bare_ground(1)]):
        assert (result.mask.any(), result.confidence) == (False, 0)


def test_one_picture_is_enough():
    assert overlap(Labeler(backbone="dinov2-small").fit(PICTURE), PICTURE, TRUTH) > 0.7


@pytest.mark.parametrize(
    "picture", [Image.new("RGB", (99, 99)), bare_ground(2)], ids=["blank", "ground"]
)
def test_a_folder_without_objects_is_said_to_be_one(picture):
    with pytest.warns(RiseWarning, match="do not separate"):
        labeler = Labeler(backbone="dinov2-small").fit(picture)
    assert not labeler.predict(picture)[0].mask.any()


def test_quality_on_real_photographs(data, tmp_path):
    (tmp_path / "some.txt").write_text(
        "\n".join(map(str, sorted((data / "train/Imgs").iterdir())[::15]))
    )
    rise_fast.label(tmp_path / "some.txt", tmp_path / "out", backbone="dinov2-small")
    assert rise_fast.evaluate(tmp_path / "out", data / "train/GT")["s_measure"] > 0.8
