"""What the ops take, and what they refuse."""

import numpy as np
import pytest
import torch
from torch.utils.dlpack import to_dlpack

from rise_fast import _native, ops
from rise_fast.devices import cuda_obstacle
from rise_fast.ops.arrays import as_tensor
from tests import reference

FEATURES, MASK = (
    item[None] for item in reference.planted_features(np.random.default_rng(0), 6, 6, 16)
)
LIBRARY = FEATURES[MASK], FEATURES[~MASK]
needs_gpu = pytest.mark.skipif(cuda_obstacle() is not None, reason="no GPU can be used")


def test_numpy_is_not_copied_and_comes_back():
    frozen = FEATURES.copy()
    frozen.flags.writeable = False
    assert as_tensor(frozen, "features", "a, b, c, d").data_ptr() == frozen.ctypes.data
    mask = ops.mine(frozen).mask
    assert isinstance(mask, np.ndarray)
    assert np.array_equal(mask, MASK)


def test_any_strides_give_the_same_result():
    assert np.array_equal(ops.mine(FEATURES[:, ::-1]).mask, MASK[:, ::-1])
    turned = torch.from_numpy(FEATURES).transpose(1, 2).requires_grad_()
    assert np.array_equal(ops.mine(turned).mask, MASK.swapaxes(1, 2))


def test_the_callers_autocast_changes_nothing():
    expected = ops.vote(FEATURES[None], LIBRARY, 9)
    with torch.autocast("cpu"):
        assert np.array_equal(ops.vote(FEATURES[None], LIBRARY, 9), expected)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ops.mine(FEATURES[0]), ValueError, "images, rows, columns, width"),
        (lambda: ops.mine(FEATURES[..., :0]), ValueError, "shape"),
        (lambda: ops.mine(FEATURES.astype(np.float64)), TypeError, "float64"),
        (lambda: ops.mine(FEATURES.tolist()), TypeError, "list"),
        (lambda: ops.mine(FEATURES, "nearest"), ValueError, "nearest"),
        (lambda: ops.mine(FEATURES, masks=MASK[:, 1:]), ValueError, "masks"),
        (lambda: ops.mine(torch.empty(1, 2, 2, 8, device="meta")), ValueError, "meta"),
        (lambda: ops.vote(FEATURES[None], LIBRARY, 37), ValueError, "library's size, 36"),
        (lambda: ops.vote(FEATURES[None], LIBRARY, 0), ValueError, "between 1"),
        (lambda: ops.vote(FEATURES[None, ..., 1:], LIBRARY, 1), ValueError, "width 16"),
        (lambda: ops.vote(FEATURES[None].repeat(9, 1), LIBRARY, 1), ValueError, "8 views"),
        (
            lambda: ops.vote(FEATURES[None], (torch.empty(2, 16, device="meta"),) * 2, 1),
            ValueError,
            "on cpu",
        ),
        (lambda: ops.upsample(FEATURES[0, 0], (0, 4)), ValueError, "cannot resample"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_extension_checks_for_itself():
    kernels, out = _native.Cpu("portable", 1), to_dlpack(torch.empty(2, 2))
    for wrong, words in (
        (torch.ones(4, 4).T[:2], "contiguous"),
        (torch.ones(2, 2).double(), "dtype"),
    ):
        with pytest.raises(ValueError, match=words):
            kernels.upsample(to_dlpack(wrong), out, False, 0.0)
    with pytest.raises(ValueError, match="no vector level"):
        _native.Cpu("avx1024", 1)


@needs_gpu
def test_ops_are_captured_whole_on_the_callers_stream():
    """A capture fails on any wait for the host, and misses work on any other stream."""
    features = torch.from_numpy(FEATURES).cuda()
    library = tuple(torch.from_numpy(side).cuda() for side in LIBRARY)
    inputs, graph = torch.ones_like(features), torch.cuda.CUDAGraph()
    expected = ops.mine(features).mask, ops.vote(features[None], library, 5)
    with torch.cuda.graph(graph):
        found = ops.mine(inputs).mask, ops.vote(inputs[None], library, 5)
    inputs.copy_(features)
    graph.replay()
    assert all(map(torch.equal, found, expected))


@needs_gpu
def test_cupy_comes_back():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        mask = ops.mine(cupy.asarray(FEATURES)).mask
        assert isinstance(mask, cupy.ndarray)
        assert np.array_equal(mask.get(), MASK)
