"""A fast path that goes wrong must never reach a mask."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.nn import functional

from rise_fast import Labeler, RiseError, RiseWarning
from rise_fast.backbone import Backbone
from rise_fast.backbone.precisions import choose_precision, fault_in
from rise_fast.devices import fast_precisions
from tests.emulator.gpus import pretended
from tests.helpers import blob, plain_attention, plain_product

CPU, GPU = torch.device("cpu"), torch.device("cuda", 1)
ATTENTION = "tests.emulator.gpus.plain_attention"
PICTURES = [blob(seed)[0] for seed in range(4)]


def changing(part, change):
    def faulty(qkv):
        parts = [*qkv.unbind(2)]
        parts[part] = change(parts[part])
        return plain_attention(torch.stack(parts, 2))

    return faulty


def zero_from(dim, first):
    return lambda values: values.index_fill(dim, torch.arange(first, values.shape[dim]), 0)


def with_padding_as_keys(qkv):
    tokens = qkv.shape[1]
    return plain_attention(functional.pad(qkv, [0] * 7 + [-tokens % 64]))[:, :tokens]


ATTENTION_FAULTS = {
    "wrong scale": changing(0, lambda queries: queries / 2),
    "keys' columns moved": changing(1, lambda keys: keys.roll(8, -1)),
    "values' rows moved": changing(2, lambda values: values.roll(8, 1)),
    "last tile lost": changing(2, zero_from(1, 256)),
    "padding attended to": with_padding_as_keys,
    "one block of queries": changing(0, zero_from(1, 256)),
    "one image": lambda qkv: plain_attention(qkv[:1]).expand(len(qkv), -1, -1),
    "one task for each multiprocessor": changing(2, zero_from(0, 132 // 4)),
    "not finite": changing(2, lambda values: values * torch.nan),
}


@pytest.mark.parametrize("fault", ATTENTION_FAULTS)
def test_the_trial_finds_a_fault_in_attention(pretended_gpus, monkeypatch, fault):
    monkeypatch.setattr(ATTENTION, ATTENTION_FAULTS[fault])
    assert "differ from fp32" in fault_in("fp8", GPU)


@pytest.mark.parametrize("step", [{"gelu": False}, {"add": False}, {"out_scale": None}], ids=str)
def test_the_trial_finds_a_step_missing_from_the_products(pretended_gpus, monkeypatch, step):
    def product(*given, **steps):
        return plain_product(*given, **steps | step)

    monkeypatch.setattr("rise_fast.backbone.fused.fused_product", product)
    assert "differ from fp32" in fault_in("fp8", GPU)


def test_a_sound_device_keeps_its_fastest_precision(gpu):
    for device in (CPU, torch.device(gpu)):
        with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
            assert choose_precision("auto", device, 768) == fast_precisions(device)[0]


@pytest.mark.parametrize(
    ("size", "asked", "chosen"),
    [("small", "auto", "fp16"), ("small", "fp8", "fp8"), ("base", "auto", "fp8")],
)
def test_a_small_backbone_gets_fp8_only_when_asked(size, asked, chosen):
    with pretended():
        assert Backbone(f"random:dinov2-{size}", GPU, asked).precision == chosen


def test_auto_passes_over_a_wrong_precision(pretended_gpus, monkeypatch, quick):
    def masks(precision):
        results = Labeler(**quick, precision=precision).fit(PICTURES).predict(PICTURES)
        return [result.probability for result in results]

    monkeypatch.setattr(ATTENTION, ATTENTION_FAULTS["values' rows moved"])
    with pytest.warns(RiseWarning, match="fp8 does not work on a pretended H100"):
        assert np.array_equal(masks("auto"), masks("fp16"))
    with pytest.raises(RiseError, match="fp8 does not work on a pretended H100"):
        masks("fp8")


def test_auto_passes_over_refusals_but_not_a_lack_of_memory(pretended_gpus, monkeypatch):
    monkeypatch.setattr("rise_fast.backbone.fused.fused_product", product := Mock())
    product.side_effect = RiseError("not supported")
    with pytest.warns(RiseWarning, match="not supported") as warned:
        assert choose_precision("auto", GPU, 768) == "fp32"
    assert len(warned) == 3
    product.side_effect = torch.OutOfMemoryError()
    with pytest.raises(torch.OutOfMemoryError):
        choose_precision("auto", GPU, 768)
