import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from rise_fast import ImageError
from rise_fast.inputs.listing import describe_file
from rise_fast.inputs.pictures import read_picture
from tests.helpers import blob

CLEAN = blob(0)[0].resize((16, 12)).resize((160, 120), Image.Resampling.BICUBIC)
GREY = CLEAN.convert("L")
UNDO_ORIENTATION = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # to values of Image.Transpose


def picture_of(path):
    return read_picture(describe_file(str(path), path.name))


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize(
    ("name", "image", "options", "twin", "tolerance"),
    [
        ("a.BMP", CLEAN, {}, CLEAN, 0),
        ("a.tif", CLEAN, {"compression": "tiff_lzw"}, CLEAN, 0),
        ("a.webp", CLEAN, {"lossless": True}, CLEAN, 0),
        ("png.jpg", CLEAN, {"format": "PNG"}, CLEAN, 0),
        ("alpha.png", CLEAN.convert("RGBA"), {}, CLEAN, 0),
        ("palette.png", CLEAN.quantize(), {}, CLEAN.quantize(), 0),
        ("progressive.jpg", CLEAN, {"progressive": True, "quality": 95}, CLEAN, 2),
        ("cmyk.jpg", CLEAN.convert("CMYK"), {"quality": 95}, CLEAN, 2),
        ("grey.png", GREY.convert("LA"), {}, GREY, 0),
        ("deep.png", Image.fromarray(np.array(GREY, np.uint16) * 257), {}, GREY, 0),
        (
            "deep.tiff",
            Image.fromarray((np.array(GREY, np.uint16) * 257).astype(">u2")),
            {},
            GREY,
            0,
        ),
        ("float.tiff", Image.fromarray(np.array(GREY, np.float32) / 255), {}, GREY, 0),
        ("invalid.png", CLEAN, {"exif": exif(77)}, CLEAN, 0),
        ("garbled.jpg", CLEAN, {"exif": b"Exif\0\0garbage", "quality": 95}, CLEAN, 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_reads_as_its_clean_twin(tmp_path, name, image, options, twin, tolerance):
    image.save(tmp_path / name, **options)
    assert (
        abs(picture_of(tmp_path / name).pixels.numpy() - np.array(twin.convert("RGB"), int)).mean()
        <= tolerance
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", UNDO_ORIENTATION)
def test_pictures_come_upright(tmp_path, orientation, suffix):
    path = tmp_path / f"turned{suffix}"
    CLEAN.transpose(UNDO_ORIENTATION[orientation]).save(path, exif=exif(orientation))
    picture = picture_of(path)
    assert picture.size == (120, 160)
    assert abs(picture.pixels.numpy() - np.array(CLEAN, int)).mean() < 3


@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
def test_a_large_photograph_is_reduced_and_keeps_its_size(tmp_path, suffix):
    CLEAN.resize((7360, 4912), Image.Resampling.NEAREST).save(tmp_path / f"a{suffix}", exif=exif(6))
    picture, order = picture_of(tmp_path / f"a{suffix}"), 1 if suffix == ".jpg" else -1
    assert (picture.size, picture.pixels.shape[:2]) == (
        (7360, 4912)[::order],
        (1840, 1228)[::order],
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("1", (1, 1)).save(path := tmp_path / "huge.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ImageError, match=r"huge\.png: it has more than 160,000,000 pixels"):
        picture_of(path)


@given(
    st.sampled_from([".jpg", ".png", ".bmp"]),
    st.sampled_from(["RGB", "L"]),
    st.sampled_from([(1, 1), (9, 9), (17, 5), (3, 40)]),
    st.integers(1, 8),
)
def test_the_pixels_are_exactly_pillows(tmp_path_factory, suffix, mode, size, orientation):
    path = tmp_path_factory.mktemp("pixels") / f"noise{suffix}"
    noise = np.random.default_rng(orientation).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(noise).convert(mode).save(path, exif=exif(orientation))
    with Image.open(path) as image:
        expected = ImageOps.exif_transpose(image).convert("RGB")
    assert np.array_equal(picture_of(path).pixels, expected)


@given(st.sampled_from([".jpg", ".png", ".webp", ".bmp", ".tif"]), st.floats(0, 0.95))
def test_a_truncated_file_is_named(tmp_path_factory, suffix, share):
    CLEAN.save(path := tmp_path_factory.mktemp("cut") / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ImageError, match=f"cut{suffix}: ."):
        picture_of(path)
