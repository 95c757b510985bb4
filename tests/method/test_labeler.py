import pickle
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from rise_fast import ImageError, Labeler, Library, RiseError
from rise_fast.backbone import Backbone
from rise_fast.inputs.sources import sources_of
from tests.helpers import blob, iou, write_photos, write_tiny_backbone

PICTURES, TRUTHS = zip(*map(blob, range(8)), strict=True)


def quality(labeler):
    return min(
        iou(result.mask, truth)
        for result, truth in zip(labeler.predict(PICTURES), TRUTHS, strict=True)
    )


@pytest.fixture(scope="module")
def fitted(quick):
    return Labeler(**quick, prototypes="argmin").fit(PICTURES)


@pytest.mark.parametrize(
    "options",
    [
        {"views": 6},
        {"views": 8, "search": "faiss"},
        {"prototypes": "mean", "filter": "none"},
        {"recipe": "coarse", "views": None},
        {"coarse_masks": lambda picture: np.array(picture)[..., 0] > 130},
        *({"clustering": name, "fit_images": 2} for name in ("kmeans", "gmm", "hierarchical")),
    ],
    ids=lambda options: str(options).partition(": <")[0],  # without a function's address
)
def test_each_variant_finds_the_object(quick, options):
    if "search" in options or "clustering" in options:
        pytest.importorskip("faiss" if "search" in options else "sklearn")
    assert quality(Labeler(**quick | {"prototypes": "argmin"} | options).fit(PICTURES)) > 0.85


def test_every_form_of_a_picture_gives_the_same_mask(fitted, tmp_path):
    picture, array = PICTURES[0], np.array(PICTURES[0])
    picture.save(tmp_path / "a.png")
    planes = torch.from_numpy(array).permute(2, 0, 1)
    forms = [tmp_path, tmp_path / "a.png", [str(tmp_path / "a.png")], picture, array, array[None]]
    forms += [array / 255, planes, (planes / 255)[None], picture.convert("RGBA"), iter([array])]
    (expected,) = fitted.predict([picture])
    assert expected.mask.shape == expected.probability.shape == (120, 160)
    assert np.array_equal(expected.mask, expected.probability > 0.5)
    for form in forms:
        (result,) = fitted.predict(form)
        assert np.array_equal(result.mask, expected.mask)


@pytest.mark.parametrize(
    "bad", [np.zeros((5, 5, 7)), np.full((9, 9, 3), np.nan), -np.ones((9, 9)), 3]
)
def test_a_bad_picture_raises_or_is_reported(fitted, bad):
    with pytest.raises(ImageError, match="image 1"):
        fitted.predict([PICTURES[0], bad])
    failed = []
    results = fitted.predict([bad, PICTURES[0]], lambda source, _: failed.append(source.name))
    assert (failed, [result.name for result in results]) == (["0"], ["1"])


def in_one_buffer(convert, _):
    buffer = np.array(PICTURES[0])
    for picture in PICTURES:
        buffer[:] = picture
        yield convert(buffer)


def each_closed_again(photos):
    for path in sorted(photos.iterdir()):
        with Image.open(path) as picture:
            yield picture


def as_frames(photos):
    first, *others = (picture.copy() for picture in PICTURES)
    first.save(photos / "stack.tif", save_all=True, append_images=others)
    return ImageSequence.Iterator(Image.open(photos / "stack.tif"))


@pytest.mark.parametrize(
    "stream",
    [
        partial(in_one_buffer, np.asarray),
        partial(in_one_buffer, torch.from_numpy),
        each_closed_again,
        as_frames,
    ],
)
def test_a_stream_may_reuse_or_close_what_it_gave(quick, tmp_path, stream):
    photos = write_photos(tmp_path / "photos", len(PICTURES))
    expected, found = (Labeler(**quick).fit(given) for given in (PICTURES, stream(photos)))
    assert found.library.digest == expected.library.digest
    for one, other in zip(expected.predict(PICTURES), found.predict(stream(photos)), strict=True):
        assert np.array_equal(one.probability, other.probability)


@pytest.mark.parametrize("kind", [list, iter])
def test_an_image_that_cannot_be_loaded_costs_only_itself(fitted, photos, kind):
    with Image.open(photos / "000.png") as closed:
        pass
    failed = []
    results = fitted.predict(kind([closed, PICTURES[0]]), lambda _, error: failed.append(error))
    assert [result.name for result in results] == ["1"]
    assert [error.name for error in failed if "closed" in error.cause] == ["image 0"]


def test_an_unloaded_image_may_come_twice(fitted, tmp_path):
    blob(0, (1600, 1200))[0].save(path := tmp_path / "slow.png", compress_level=1)
    (expected,) = fitted.predict(path)
    for result in fitted.predict([Image.open(path)] * 2):
        assert np.array_equal(result.mask, expected.mask)


def test_a_bad_file_leaves_its_namesakes_in_the_fit(tiny, tmp_path):
    paths = [write_photos(tmp_path / str(number), 1) / "000.png" for number in range(3)]
    paths[1].write_bytes(b"damaged")
    failed = []
    labeler = Labeler(backbone=tiny, without=["head"])
    labeler.fit(paths, lambda source, _: failed.append(source.path))
    assert failed == [str(paths[1])]
    assert iou(labeler.predict(paths[0])[0].mask, TRUTHS[0]) > 0.8


@pytest.mark.parametrize(("cache_gb", "views"), [(None, 8 * 6), (0, 8 * 7)])
def test_each_view_is_computed_once_within_the_budget(quick, backbone_calls, cache_gb, views):
    Labeler(**quick | {"views": 6}, cache_gb=cache_gb).fit(PICTURES).predict(PICTURES)
    assert sum(backbone_calls) == views


def test_the_refined_recipe_takes_two_passes(tiny, backbone_calls, short_lessons):
    assert quality(Labeler(backbone=tiny).fit(PICTURES)) > 0.9
    assert sum(backbone_calls) == 2 * len(PICTURES)


def test_kept_votes_are_those_of_the_library_in_use(tiny, monkeypatch):
    def probabilities(labeler):
        return np.array([result.probability for result in labeler.predict(PICTURES[:2])])

    labeler = Labeler(backbone=tiny, without=["head"]).fit(PICTURES[:2])
    expected = probabilities(Labeler(library=labeler.library))
    with monkeypatch.context() as patch:
        patch.setattr(labeler._recipe, "vote", None)
        assert np.array_equal(probabilities(labeler), expected)

    monkeypatch.setattr("rise_fast.recipes.refined.median", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        labeler.fit(PICTURES[:4])
    assert np.array_equal(probabilities(labeler), expected)


def test_the_batch_shrinks_when_memory_runs_out(quick, fitted, monkeypatch):
    call = Backbone.__call__

    def cramped(backbone, pixels):
        if len(pixels) > room:
            raise torch.OutOfMemoryError
        return call(backbone, pixels)

    monkeypatch.setattr(Backbone, "__call__", cramped)
    labeler, room = Labeler(**quick, library=fitted.library, batch_size=8), 3
    assert quality(labeler) == quality(fitted)
    assert labeler.batch_size == 2
    room = 0
    with pytest.raises(RiseError, match="too little free memory"):
        labeler.predict(PICTURES)


@pytest.mark.parametrize("recipe", ["rise", "coarse", "refined"])
def test_features_that_are_not_finite_never_become_a_mask(tiny, monkeypatch, short_lessons, recipe):
    labeler, call = (
        Labeler(backbone=tiny, recipe=recipe, cache_gb=0).fit(PICTURES[:2]),
        Backbone.__call__,
    )

    def overflowing(backbone, pixels):
        features = call(backbone, pixels)
        features[0, 5, 5, 5] = torch.inf
        return features

    monkeypatch.setattr(Backbone, "__call__", overflowing)
    with pytest.raises(ImageError, match="not finite"):
        labeler.predict(PICTURES[0])


def test_a_library_brings_its_settings_and_refuses_others(fitted, tmp_path):
    fitted.library.save(path := tmp_path / "library.safetensors")
    again = Labeler(library=path)
    assert (again.settings.recipe, again.settings.views, quality(again)) == (
        "rise",
        1,
        quality(fitted),
    )
    for options, words in [
        ({"backbone": write_tiny_backbone(tmp_path / "other", seed=1)}, "other weights"),
        ({"recipe": "refined"}, "built with recipe 'rise'"),
        ({"prototypes": "boundary"}, "built with prototypes"),
        ({"top_k": 999}, "top_k is 999"),
    ]:
        with pytest.raises(RiseError, match=words):
            Labeler(library=path, **options)


def test_the_authors_folder_is_a_library(fitted, quick, tmp_path):
    np.save(tmp_path / "fore.npy", fitted.library.foreground.cpu().numpy())
    np.save(tmp_path / "back.npy", fitted.library.background.cpu().numpy())
    assert quality(Labeler(**quick, library=tmp_path)) == quality(fitted)
    np.save(tmp_path / "back.npy", np.array([{}], object))
    with pytest.raises(RiseError, match=r"back\.npy"):
        Library.load(tmp_path)


@pytest.fixture
def one_mask(tmp_path):
    """Unsteered, the ellipse is the object. This mask says that the rest is."""
    (tmp_path / "masks").mkdir()
    Image.fromarray(~TRUTHS[3]).save(tmp_path / "masks/003.png")
    return tmp_path / "masks"


def test_a_few_masks_steer_the_library(tiny, photos, one_mask):
    labeler = Labeler(backbone=tiny, coarse_masks=one_mask).fit(photos)
    assert iou(labeler.predict(PICTURES[0])[0].mask, ~TRUTHS[0]) > 0.9


def test_a_mask_counts_in_a_batch_of_pictures_without_one(tiny, photos, one_mask):
    labeler = Labeler(backbone=tiny, recipe="coarse", coarse_masks=one_mask, batch_size=6)
    results = labeler.fit(photos).predict(photos)
    assert iou(results[3].mask, ~TRUTHS[3]) > 0.8
    assert iou(results[2].mask, TRUTHS[2]) > 0.8


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"views": 9}, "views"),
        ({"top_k": 0}, "top_k"),
        ({"without": ["zoom"]}, "no option without"),
        ({"device": "tpu"}, "tpu"),
    ],
)
def test_bad_options_are_named(quick, options, words):
    with pytest.raises(RiseError, match=words):
        Labeler(**quick | options)


def test_a_labeler_travels_to_other_processes(fitted):
    assert quality(pickle.loads(pickle.dumps(fitted))) == quality(fitted)


def test_a_lesson_travels_without_its_batch(tiny):
    def bytes_sent(batch_size):
        labeler = Labeler(backbone=tiny, batch_size=batch_size, cache_gb=0)
        lessons = labeler.run_step("teach", [*sources_of(PICTURES[:3])], (library, False), None)
        return len(pickle.dumps([*lessons]))

    library = Library(*torch.eye(64)[:8].chunk(2))
    assert bytes_sent(3) < 1.01 * bytes_sent(1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (40, 2)])
def test_the_smallest_pictures(tiny, shape):
    labeler = Labeler(backbone=tiny, without=["head"]).fit(PICTURES[:2])
    picture = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert labeler.predict([picture])[0].mask.shape == shape


def test_predicting_needs_a_library(quick):
    with pytest.raises(RiseError, match="call fit"):
        Labeler(**quick).predict(PICTURES)


def test_a_result_shows_itself_in_a_notebook(fitted):
    assert fitted.predict(PICTURES[0])[0]._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("mode", [partial(torch.autocast, "cpu"), torch.inference_mode])
def test_the_callers_torch_mode_changes_nothing(tiny, monkeypatch, mode):
    def probability():
        return Labeler(backbone=tiny).fit(PICTURES[:2]).predict(PICTURES[0])[0].probability

    monkeypatch.setattr("rise_fast.refine.lessons.FEWEST_STEPS", 12)
    expected = probability()
    with mode():
        np.testing.assert_allclose(probability(), expected, atol=1e-3)
