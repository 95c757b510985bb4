import matplotlib.image
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from rise_fast import ImageError
from rise_fast.inputs.masks import as_mask, fitted_to, read_mask
from tests.helpers import blob, iou

MASK = blob(0)[1]
NESTED = MASK.astype(np.uint8) + ndimage.binary_erosion(MASK, iterations=3)
HALVES = (MASK * (1 + (np.arange(160) > 80))).astype(np.uint8)
SOFT_EDGED = (100 * ndimage.gaussian_filter(MASK * 1.0, 0.5)).astype(np.uint8)
LEFT_HALF = np.indices(MASK.shape)[1] < 80
COLOURS = st.tuples(*[st.integers(40, 255)] * 3)
VOC = [0, 0, 0, 224, 224, 192, 128, 0, 0]
ON_WHITE = np.uint8([[254, 254, 254], [255, 0, 0], [255, 200, 200]])


def paletted(colours, indices=MASK):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    {
        "bits.png": Image.fromarray(MASK),
        "ones.png": Image.fromarray(MASK.astype(np.uint8)),
        "deep ones.png": Image.fromarray(MASK.astype(np.uint16)),
        "deep.png": Image.fromarray(MASK * np.uint16(65535)),
        "soft.png": Image.fromarray(np.where(MASK, 200, 60).astype(np.uint8)),
        "lossy.jpg": Image.fromarray(MASK).convert("RGB"),
        "red.png": Image.fromarray(MASK[..., None] * np.uint8([255, 0, 0])),
        "class colour.png": Image.fromarray(MASK[..., None] * np.uint8([128, 0, 0])),
        "opaque.png": Image.fromarray(MASK).convert("RGBA"),
        "layer.png": Image.fromarray(MASK[..., None] * np.uint8([0, 0, 0, 255])),
        "half-clear layer.png": Image.fromarray(MASK[..., None] * np.uint8([255, 0, 0, 128])),
        "soft brush.png": Image.fromarray(SOFT_EDGED[..., None] * np.uint8([1, 0, 0, 1])),
        "voc.png": paletted([0, 0, 0, 128, 0, 0]),
        "voc with its outline.png": paletted(VOC, NESTED),
        "the same in RGB.png": paletted(VOC, NESTED).convert("RGB"),
        "viridis in RGB.png": paletted([68, 1, 84, 253, 231, 37]).convert("RGB"),
        "classes.png": Image.fromarray(NESTED),
        "classes in RGB.png": Image.fromarray(NESTED).convert("RGB"),
        "classes in red.png": Image.fromarray(NESTED[..., None] * np.uint8([1, 0, 0])),
        "one grey.png": Image.fromarray(MASK * np.uint8(100)),
        "instances.png": Image.fromarray(HALVES * np.uint8(7)),
        "classes spread to white.png": Image.fromarray(np.uint8([0, 127, 255])[HALVES]),
        "instances above the cut.png": Image.fromarray(HALVES * np.uint8(100)),
        "a class and an ignored area.png": Image.fromarray(np.uint8([0, 1, 255])[HALVES]),
        "deep instances.png": Image.fromarray(HALVES * np.uint16(100) + MASK * np.uint16(60)),
        "a deep ignored area.png": Image.fromarray(np.uint16([0, 1, 65535])[HALVES]),
        "deep instances above the cut.tif": Image.fromarray(np.int32([0, 7, 40001])[HALVES]),
        "viridis.png": paletted([68, 1, 84, 253, 231, 37]),
        "viridis.gif": paletted([68, 1, 84, 253, 231, 37]).convert("RGB"),
        "white on navy.png": paletted([0, 0, 100, 255, 255, 255]).convert("RGB"),
        "red and pale on white.png": Image.fromarray(ON_WHITE[HALVES]),
        "white first.png": Image.fromarray(MASK).convert("RGB").quantize(),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_masks_however_they_were_saved(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name) > 128, MASK)


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
def test_a_dark_class_colour_outlives_compression(tmp_path, suffix):
    paletted([0, 0, 0, 128, 0, 0]).convert("RGB").save(path := tmp_path / f"a.{suffix}")
    assert iou(read_mask(path) > 128, MASK) > 0.95


@pytest.mark.parametrize("suffix", ["png", "gif"])
@pytest.mark.parametrize("drawn", [MASK, HALVES, 0 * HALVES], ids=["plain", "classes", "empty"])
@pytest.mark.parametrize("cmap", ["viridis", "plasma", "magma", "cividis", "jet", "turbo", "hot"])
def test_matplotlibs_colour_maps(tmp_path, cmap, drawn, suffix):
    matplotlib.image.imsave(path := tmp_path / f"a.{suffix}", drawn, cmap=cmap)
    assert np.array_equal(read_mask(path) > 128, drawn > 0)


@pytest.mark.parametrize("suffix", ["png", "gif", "jpg", "webp"])
@pytest.mark.parametrize("drawn", [MASK, LEFT_HALF], ids=["surrounded", "half"])
@pytest.mark.parametrize("paint", [(237, 28, 36), (34, 177, 76), (255, 174, 201), (0, 162, 232)])
def test_a_bright_colour_on_a_white_canvas(tmp_path, paint, drawn, suffix):
    paletted([255, 255, 255, *paint], drawn).convert("RGB").save(path := tmp_path / f"a.{suffix}")
    assert iou(read_mask(path) > 128, drawn) > 0.95


@pytest.mark.parametrize("suffix", ["png", "gif", "jpg", "webp"])
@pytest.mark.parametrize(
    "cmap", ["plasma", "jet", "turbo", "Blues", "Blues_r", "coolwarm", "tab10"]
)
def test_the_colour_all_around_is_the_background(tmp_path, cmap, suffix):
    matplotlib.image.imsave(path := tmp_path / f"a.{suffix}", MASK, cmap=cmap)
    assert iou(read_mask(path) > 128, MASK) > 0.9


@given(COLOURS, COLOURS, st.booleans())
def test_any_two_colours_in_any_order(background, paint, swapped):
    assume(np.ptp(background) > 2 and np.abs(np.subtract(background, paint)).sum() > 16)
    image = paletted(paint + background, ~MASK) if swapped else paletted(background + paint)
    for form in (image, image.convert("RGB")):
        assert np.array_equal(as_mask(form) > 128, MASK)


@pytest.mark.parametrize("suffix", ["png", "gif", "jpg", "webp"])
def test_pale_paint_on_white(tmp_path, suffix):
    paletted([255, 255, 255, 255, 245, 240]).convert("RGB").save(path := tmp_path / f"a.{suffix}")
    assert iou(read_mask(path) > 128, MASK) > 0.9


def test_the_noise_in_a_webp_of_one_colour_is_no_object(tmp_path):
    for colour in np.random.default_rng(0).integers(256, size=(30, 3)).tolist():
        clean = Image.new("RGB", (200, 150), tuple(colour))
        clean.save(tmp_path / "a.webp", quality=20)
        assert np.mean((read_mask(tmp_path / "a.webp") > 128) == (as_mask(clean) > 128)) > 0.9


def test_where_no_colour_is_all_around_a_palettes_first_is_the_background():
    assert np.array_equal(as_mask(paletted([0, 90, 200, 90, 0, 0], LEFT_HALF)) > 128, LEFT_HALF)


def test_a_palettes_clear_entry_is_the_background_wherever_it_stands(tmp_path):
    paletted([255, 0, 0, 255, 255, 255], ~MASK).save(tmp_path / "a.png", transparency=1)
    assert np.array_equal(read_mask(tmp_path / "a.png") > 128, MASK)


@pytest.mark.parametrize("background", [(68, 1, 84, 255), (255, 255, 255, 0)])
def test_viridis_or_a_clear_layer_with_nothing_on_it_is_empty(background):
    assert not (as_mask(Image.new("RGBA", (9, 7), background)) > 128).any()


@pytest.mark.parametrize("quality", [80, 98, 100])
def test_the_noise_of_lossy_webp_is_no_class(tmp_path, quality):
    faint = (100 * ndimage.gaussian_filter(MASK * 1.0, 4)).astype(np.uint8)
    for drawn in (MASK * np.uint8(255), faint):
        Image.fromarray(drawn).save(tmp_path / "a.webp", quality=quality)
        assert np.array_equal(read_mask(tmp_path / "a.webp") > 128, drawn > 128)


@given(st.integers(3, 255), st.floats(1, 12), st.sampled_from(["grey", "red", "framed"]))
def test_a_soft_map_stays_as_it_is(peak, blur, kind):
    soft = ndimage.gaussian_filter(MASK * 1.0, blur)
    if kind == "framed":
        soft[:, :80] = 0
    lowest_peak = {"grey": 0, "framed": 129, "red": 163}[kind]  # a dimmer red may count as paint
    soft = (soft * max(peak, lowest_peak) / soft.max()).round()
    soft = soft.astype(np.uint8)
    image = Image.fromarray(soft[..., None] * np.uint8([1, 0, 0]) if kind == "red" else soft)
    assert np.array_equal(as_mask(image), soft)


@given(st.integers(1, 65535), st.integers(1, 65535), st.sampled_from(["uint16", "int32", "int64"]))
def test_an_array_keeps_any_two_instance_numbers(first, second, dtype):
    assert np.array_equal(as_mask(np.array([0, first, second], dtype)[HALVES]) > 128, MASK)


@given(st.floats(0.6, 1), st.floats(0.3, 12), st.sampled_from([0, 0.001]))
def test_a_deep_soft_map_is_only_rounded(peak, blur, haze):
    soft = ndimage.gaussian_filter(MASK * 1.0, blur) + haze * np.linspace(0, 1, MASK.shape[1])
    soft = (soft * peak * 65535 / soft.max()).round().astype(np.uint16)
    assert np.allclose(as_mask(soft), soft / 257, atol=0.51)


@given(st.integers(0, 50), st.floats(0.2, 3), st.sampled_from(Image.Resampling))
def test_a_resized_mask_keeps_its_smooth_edge(seed, scale, how):
    mask = Image.fromarray(blob(seed)[1] * np.uint8(255))
    resized = mask.resize((round(scale * mask.width), round(scale * mask.height)), how)
    assert np.array_equal(as_mask(resized), resized)


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 3)])
def test_a_plain_mask_stays_plain(shape, level):
    assert (as_mask(np.full(shape, level, np.uint8)) == level).all()


def test_a_mask_may_be_a_few_pixels_off_but_not_turned():
    mask = MASK * np.uint8(255)
    assert fitted_to(mask[1:, 3:], MASK.shape, "a.png").shape == MASK.shape
    with pytest.raises(ImageError, match=r"a\.png: it is 120 x 160"):
        fitted_to(mask.T, MASK.shape, "a.png")


@pytest.mark.parametrize(("ring", "core", "read"), [(255, 15, (255, 255)), (128, 255, (128, 255))])
def test_a_grey_outline_is_filled_and_a_trimap_is_not(ring, core, read):
    def drawn(ring, core):
        return np.pad(np.pad(np.full((9, 14), core, np.uint8), 2, constant_values=ring), 5)

    assert np.array_equal(as_mask(drawn(ring, core)), drawn(*read))
