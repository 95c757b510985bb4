"""What only a GPU reaches: graphs, and the memory that they hold."""

import numpy as np
import pytest
import torch

from rise_fast import Labeler
from rise_fast.devices import cuda_obstacle
from rise_fast.graphs import MOST_GRAPHS, Graphed
from tests.helpers import blob, iou

pytestmark = pytest.mark.skipif(bool(cuda_obstacle()), reason="there is no GPU")
PICTURES, TRUTHS = zip(*map(blob, range(12)), strict=True)


def test_replays_follow_their_inputs_and_keep_earlier_outputs():
    launches = []
    graphed = Graphed(lambda values: launches.append(1) or (values + 1, values.sum()))
    sizes = [size for size in [*range(1, MOST_GRAPHS + 3), 1] for _ in range(6)]
    inputs = [torch.rand(size, device="cuda") for size in sizes]
    for values, (added, total) in zip(inputs, [*map(graphed, inputs)], strict=True):
        assert torch.equal(added, values + 1) and total == values.sum()
    assert len(launches) == len(inputs) / 2


def test_a_capture_that_runs_out_of_memory_does_no_harm():
    floats = [1, 1, 1 << 40, 1, 1]
    graphed = Graphed(lambda values: values + values.new_zeros(floats.pop(0))[0])
    values = torch.rand(3, device="cuda")
    graphed(values), graphed(values)
    with pytest.raises(torch.OutOfMemoryError):
        graphed(values)
    assert torch.equal(graphed(values), values)


@pytest.mark.parametrize("recipe", ["refined", "rise"])
def test_replayed_masks_equal_the_first(tiny, recipe):
    with torch.inference_mode():
        labeler = Labeler(backbone=tiny, recipe=recipe, batch_size=2, cache_gb=0).fit(PICTURES)
    fresh = Labeler(library=labeler.library, batch_size=2)
    first, again = (fresh.predict(PICTURES) for _ in range(2))
    for one, other, truth in zip(first, again, TRUTHS, strict=True):
        assert np.array_equal(one.probability, other.probability)
        assert iou(one.mask, truth) > 0.6
