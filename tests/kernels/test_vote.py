import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rise_fast import ops
from tests import reference
from tests.kernels.conftest import EMULATED, get


def check_against_reference(target, shape, sizes, k, dtype, seed=0):
    random = np.random.default_rng(seed)
    views = target.put(random.normal(size=shape).astype(np.float32), dtype)
    sides = [random.normal(size=(size, shape[-1])).astype(np.float32) for size in sizes]
    shares = get(ops.vote(views, tuple(map(target.put, sides)), k))
    for image, found in zip(get(views), shares, strict=True):
        least, most = reference.vote_bounds(image, *sides, k, target.slack(dtype))
        assert (least - 1e-6 <= found).all()
        assert (found <= most + 1e-6).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_all_views_of_an_oblong_grid(target, dtype):
    check_against_reference(target, (2, 8, 3, 5, 24), (37, 50), 9, dtype)


@settings(
    max_examples=12 if EMULATED else 40, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(data=st.data())
def test_any_shape_and_k(target, data):
    shape = [
        data.draw(st.integers(low, high)) for low, high in ((1, 2), (1, 8), (1, 3), (1, 3), (2, 40))
    ]
    sizes = data.draw(st.integers(0, 70)), data.draw(st.integers(1, 70))
    k = data.draw(st.integers(1, sum(sizes)))
    dtype = data.draw(st.sampled_from([torch.float32, torch.float16]))
    check_against_reference(target, shape, sizes, k, dtype, data.draw(st.integers(0, 99)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    "sizes", [(2500, 2700), (66_000, 4_001)], ids=["several warps", "beyond registers"]
)
def test_large_libraries(target, sizes, dtype):
    check_against_reference(target, (1, 2, 1, 2, 8), sizes, 3000, dtype)


def test_chunks_that_end_inside_an_image(target, full_size):
    check_against_reference(target, (2, 6, 7, 7, 8), (9000, 9000), 512, torch.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_ties_favour_neither_side(target, dtype):
    near, tied, far = np.array([[1, 0], [1, 1], [0, 1]], np.float32)
    one, other = np.stack([near, tied, far]), np.stack([tied, tied, tied, far])
    query = target.put(near.reshape(1, 1, 1, 1, 2), dtype)
    share = ops.vote(query, (target.put(one), target.put(other)), 3).item()
    assert share == pytest.approx((1 + 2 * 1 / 4) / 3)
    assert ops.vote(query, (target.put(other), target.put(one)), 3).item() == pytest.approx(
        1 - share
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_patches_without_a_direction(target, dtype):
    views = np.ones((1, 1, 1, 4, 8), np.float32)
    views[0, 0, 0, 0], views[0, 0, 0, 1, 2], views[0, 0, 0, 2, 5] = 0, np.nan, np.inf
    library = target.put(np.ones((1, 8), np.float32)), target.put(-np.ones((3, 8), np.float32))
    np.testing.assert_equal(
        get(ops.vote(target.put(views, dtype), library, 1)).ravel(), [0.25, np.nan, np.nan, 1]
    )


def test_features_at_an_odd_address(target):
    values = target.put(np.random.default_rng(0).normal(size=129).astype(np.float16))
    views, library = (
        values[1:].view(1, 2, 2, 2, 16),
        (values[:48].view(3, 16), values[48:128].view(5, 16)),
    )
    assert torch.equal(ops.vote(views, library, 3), ops.vote(views.clone(), library, 3))


def test_agrees_with_faiss_at_full_size(target, full_size):
    faiss = pytest.importorskip("faiss")
    random = np.random.default_rng(1)
    views = random.normal(size=(1, 6, 34, 34, 64)).astype(np.float32)
    library = reference.unit(random.normal(size=(4096, 64))).astype(np.float32)
    _, nearest = faiss.knn(views.reshape(-1, 64), library, 512, faiss.METRIC_INNER_PRODUCT)
    expected = reference.turn_back((nearest < 2048).mean(1).reshape(6, 34, 34))
    found = ops.vote(
        target.put(views), (target.put(library[:2048]), target.put(library[2048:])), 512
    )
    np.testing.assert_allclose(get(found)[0], expected, atol=1.1 / (6 * 512))


def test_views_are_numpys(target):
    picture = np.arange(30, dtype=np.uint8).reshape(3, 5, 2)
    views = get(ops.make_views(target.put(picture[None]), 8))[0]
    for view, (turn, _) in zip(views, reference.VIEWS, strict=True):
        assert np.array_equal(view.ravel(), turn(picture).ravel())
