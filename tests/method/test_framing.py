import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rise_fast.refine import panorama
from rise_fast.refine.framing import find_framing
from rise_fast.scenes import make_scene

SCENE = np.array(make_scene(0, (320, 240))[0])
margins = st.one_of(st.just(0), st.integers(2, 45))


def framed(top, bottom, left, right, grey=0):
    return np.pad(SCENE, ((top, bottom), (left, right), (0, 0)), constant_values=grey)


@given(margins, margins, margins, margins, st.sampled_from([0, 16, 255]))
def test_bars_and_frames_come_off_exactly(top, bottom, left, right, grey):
    picture = framed(top, bottom, left, right, grey)
    framing = find_framing(picture)
    assert np.array_equal(framing.apply(picture) if framing else picture, SCENE)


def test_bars_come_off_a_jpeg():
    Image.fromarray(framed(83, 91, 0, 0)).save(file := io.BytesIO(), "JPEG", quality=70)
    framing = find_framing(np.array(Image.open(file)))
    assert (framing.rows, framing.columns) == (slice(83, 323), slice(0, 320))


def test_a_round_surround_is_filled_and_never_marked():
    down, across = np.ogrid[-120:120, -160:160]
    inside = np.hypot(down, across) < 135
    picture = SCENE * inside[..., None]
    framing = find_framing(picture)
    assert (framing.apply(picture).max(2) > 0).mean() > 0.999
    restored = framing.restore(np.ones((4, 4), np.float32)) > 0.5
    assert not restored[~inside].any()
    assert restored[inside].mean() > 0.9


@pytest.mark.parametrize("grey", [0, 255])
@pytest.mark.parametrize("shape", ["creature", "box", "nothing"])
def test_a_plain_background_is_no_frame(shape, grey):
    mask = np.array(make_scene(0, (320, 240))[1]) > 0
    if shape != "creature":
        mask[:] = False
        mask[70:170, 90:230] = shape == "box"
    assert find_framing(np.where(mask[..., None], SCENE, np.uint8(grey))) is None


@given(st.integers(1, 60), st.integers(1, 900), st.booleans())
def test_a_panorama_folds_to_about_a_square_and_back(short, long, upright):
    values = np.random.default_rng(0).random((long, short) if upright else (short, long))
    folded, restored = panorama.fold(values), np.zeros_like(values)
    panorama.unfold(folded, restored)
    assert max(folded.shape) < 2.6 * min(folded.shape)
    assert np.array_equal(restored, values)
