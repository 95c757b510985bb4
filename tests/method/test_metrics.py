import numpy as np
import py_sod_metrics
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from rise_fast.inputs.masks import read_mask
from rise_fast.metrics import score, summarise

pytestmark = pytest.mark.filterwarnings("ignore")


def oracle(pairs):
    names = "Smeasure", "Emeasure", "WeightedFmeasure", "MAE"
    results = {}
    for metric in (getattr(py_sod_metrics, name)() for name in names):
        for mask, truth in pairs:
            metric.step(mask, truth * np.uint8(255))
        results |= metric.get_results()
    curve = results["em"]["curve"]
    values = (
        results["sm"],
        curve.mean(),
        curve.max(),
        results["em"]["adp"],
        results["wfm"],
        results["mae"],
    )
    return dict(
        zip(
            ("s_measure", "mean_e", "max_e", "adaptive_e", "weighted_f", "mae"), values, strict=True
        )
    )


def assert_agree(pairs):
    ours, expected = summarise(score(*pair) for pair in pairs), oracle(pairs)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-3)


@given(
    st.integers(0, 10**6),
    st.sampled_from(["hard", "soft", "dim", "black", "white", "grey"]),
    st.sampled_from(["blob", "blob", "blob", "empty", "full"]),
)
def test_agrees_with_pysodmetrics(seed, kind, truth_kind):
    random = np.random.default_rng(seed)
    shape = random.integers(20, 90, 2)
    field, noise = (ndimage.gaussian_filter(random.normal(size=shape), 4) for _ in range(2))
    truth = {"blob": field > np.quantile(field, 0.8), "empty": field > 9, "full": field > -9}[
        truth_kind
    ]
    soft = 1 / (1 + np.exp(2 - 30 * (field + noise / 2)))
    masks = {
        "hard": soft > 0.5,
        "soft": soft,
        "dim": 0.2 + soft / 3,
        "black": 0,
        "white": 1,
        "grey": 0.4,
    }
    assert_agree([((masks[kind] * np.full(shape, 255)).astype(np.uint8), truth)])


def test_agrees_on_real_masks(data):
    paths = sorted((data / "authors/masks").iterdir())[::5]
    assert_agree(
        [(read_mask(path), read_mask(data / "train/GT" / path.name) > 128) for path in paths]
    )


def test_an_object_in_the_last_corner_has_a_score():
    """Three of its quadrants are empty, where pysodmetrics gives NaN."""
    truth = np.zeros((9, 9), bool)
    truth[-1, -1] = True
    assert score(truth * np.uint8(255), truth).s_measure == pytest.approx(1)
