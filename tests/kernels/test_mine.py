import numpy as np
import pytest
import torch

from rise_fast import ops
from tests import reference
from tests.kernels.conftest import get

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def planted(seed, images, *shape, **options):
    random = np.random.default_rng(seed)
    return np.stack(
        [reference.planted_features(random, *shape, **options)[0] for _ in range(images)]
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(9, 9, 32), (5, 14, 21), (1, 7, 300)])
def test_matches_the_reference(target, shape, dtype):
    features = target.put(planted(1, 2, *shape), dtype)
    mined, slack = ops.mine(features), 10 * target.slack(dtype)
    for index, grid in enumerate(get(features)):
        value, vector = reference.second_eigenpair(reference.affinity(grid))
        assert get(mined.eigenvalue)[index] == pytest.approx(value, abs=slack)
        assert (
            abs(reference.unit(vector) @ reference.unit(get(mined.embedding)[index].ravel()))
            > 0.9999
        )
        mask = reference.coarse_mask(grid)
        assert np.array_equal(get(mined.mask)[index], mask)
        assert get(mined.embedding)[index][mask].min() > get(mined.embedding)[index][~mask].max()
        assert get(mined.similarity)[index] == pytest.approx(
            reference.pick(grid, mask, "mean")[0], abs=slack
        )
    assert get(mined.residual).max() <= 1e-5


@pytest.mark.parametrize("rule", ["boundary", "argmin", "mean"])
@pytest.mark.parametrize("inside", [1, 7, 8, 30])
def test_picks_from_given_masks(target, rule, inside):
    """The grid's side is 8, so a side of fewer patches falls back to its last."""
    features = planted(2, 2, 8, 8, 19)
    masks = np.random.default_rng(inside).permuted(np.tile(np.arange(64) < inside, (2, 1)), axis=1)
    masks = masks.reshape(2, 8, 8)
    mined = ops.mine(target.put(features), rule, target.put(masks))
    for index, (grid, mask) in enumerate(zip(features, masks, strict=True)):
        _, *expected = reference.pick(grid, mask, rule)
        found = [get(mined.foreground)[index], get(mined.background)[index]]
        np.testing.assert_allclose(found, expected, atol=1e-5)
        if rule != "mean":
            patches = grid.reshape(64, -1)[get(mined.places)[index]]
            np.testing.assert_allclose(reference.unit(patches), expected, atol=1e-5)


def test_two_means_is_exact_without_a_gap(target):
    features = np.random.default_rng(3).random((2, 8, 9, 6), np.float32) ** 3
    mined = ops.mine(target.put(features))
    for mask, embedding in zip(get(mined.mask), get(mined.embedding), strict=True):
        assert np.array_equal(mask.ravel(), reference.two_means(embedding.ravel()))


def test_converges_on_a_chain_that_needs_a_restart(target):
    """Neighbours along a chain give eigenvalues so close that one basis is not enough."""
    length = 300
    features = (np.eye(length, length + 1) + np.eye(length, length + 1, 1)).astype(np.float32)
    if target.name == "emulated":
        features = features[:140]
    mined = ops.mine(target.put(features[None, None]))
    value, _ = reference.second_eigenpair(reference.affinity(features[None]))
    assert get(mined.eigenvalue)[0] == pytest.approx(value, abs=1e-5)
    assert np.count_nonzero(np.diff(get(mined.mask)[0, 0])) == 1


def test_agrees_with_scikit_learn_at_full_size(target, full_size):
    cluster = pytest.importorskip("sklearn.cluster")
    features = planted(4, 3, 34, 34, 384, noise=1.5)
    for grid, mask in zip(features, get(ops.mine(target.put(features)).mask), strict=True):
        model = cluster.SpectralClustering(2, affinity="precomputed", random_state=0)
        labels = model.fit_predict(reference.affinity(grid)).reshape(34, 34)
        assert (reference.with_border_prior(labels == 1) == mask).mean() > 0.998


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("fault", ["flat", "zero", "nan", "infinite", "unrelated"])
def test_degenerate_image_gives_nothing_and_harms_no_other(target, fault, dtype):
    features = planted(5, 2, 5, 5, 25)
    if fault in ("nan", "infinite"):
        features[0, 2, 2, 3] = np.nan if fault == "nan" else np.inf
    else:
        features[0] = {
            "flat": features[0, 0, 0],
            "zero": 0,
            "unrelated": np.eye(25).reshape(5, 5, 25),
        }[fault]
    mined = ops.mine(target.put(features, dtype))
    assert not get(mined.mask)[0].any()
    assert np.isnan(get(mined.foreground)[0]).all()
    assert np.isnan(get(mined.similarity)).tolist() == [True, False]
    assert np.array_equal(get(mined.mask)[1], reference.coarse_mask(features[1]))


def test_disconnected_graph_splits_into_its_parts(target):
    inside = np.pad(np.ones((2, 3), bool), 2)
    features = np.eye(3, dtype=np.float32)[inside.astype(int)]
    features[0, 0] = [0, 0, 1]  # and a patch with no edges at all
    mined = ops.mine(target.put(features[None]))
    assert np.array_equal(get(mined.mask)[0], inside)
    assert get(mined.eigenvalue)[0] == pytest.approx(1, abs=1e-5)


def test_smallest_inputs(target):
    assert not ops.mine(target.put(np.ones((1, 1, 1, 1), np.float32))).mask.any()
    assert ops.mine(target.put(np.ones((0, 4, 4, 8), np.float32))).mask.shape == (0, 4, 4)
    pair = np.array([[[[1, 0.2], [0.2, 1]]]], np.float32)
    assert get(ops.mine(target.put(pair)).mask).tolist() == [[[False, True]]]


def test_token_cut_matches_its_definition(target):
    features = planted(6, 2, 8, 8, 24, noise=1.0)
    for grid, mask in zip(features, get(ops.token_cut(target.put(features))), strict=True):
        weights = np.where(reference.affinity(grid) > 0.2, 1, 1e-5) * (1 - np.eye(64))
        _, vector = reference.second_eigenpair(weights)
        upper = vector > vector.mean()
        assert np.array_equal(mask.ravel(), upper == upper[abs(vector).argmax()])
