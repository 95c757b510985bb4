"""The GPU's transformer blocks. The emulator has no cuBLAS, so torch stands in for it there."""

import copy

import pytest
import torch
from torch.nn import functional

from rise_fast.backbone import fused
from rise_fast.backbone.fused import FP8
from rise_fast.backbone.precisions import LARGEST_ERROR, at_precision, fault_in
from rise_fast.devices import fast_precisions
from rise_fast.ops.transformer import attention_to_fp8, to_fp8
from tests.helpers import busy_network, plain_attention, plain_product


@pytest.fixture
def device(target, monkeypatch):
    if not target.runs_cuda_source:
        pytest.skip("the CPU has int8 instead")
    if target.name == "emulated":
        monkeypatch.setattr(fused, "fused_product", plain_product)
    elif "fp8" not in fast_precisions(torch.device("cuda")):
        pytest.skip("this GPU has no fp8")
    torch.manual_seed(0)
    return torch.device(target.device)


@pytest.mark.parametrize("width", [24, 520])
@pytest.mark.parametrize("eps", [None, 1e-6])
def test_to_fp8(device, width, eps):
    rows = (1 + 3 * torch.randn(5, width, device=device)).half()
    expected = 7 * (
        functional.layer_norm(rows.double(), [width], eps=eps) if eps else rows.double()
    )
    assert ((to_fp8(rows, 7, eps).double() - expected).abs() <= expected.abs() / 16 + 1e-3).all()
    rows[2, 3] = torch.nan
    assert to_fp8(rows, 7, eps).float().isnan().any(1).tolist() == [0, 0, 1, 0, 0]


def check_attention(qkv):
    expected = 5 * plain_attention(qkv)
    errors = attention_to_fp8(qkv, 5).double().view_as(expected) - expected
    assert errors.norm() < 0.035 * expected.norm()  # rounding to fp8 alone gives 0.027
    assert (errors.norm(dim=-1) < 0.07 * expected.norm(dim=-1)).all()


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 64, 1), (2, 70, 3), (1, 261, 1)])
@pytest.mark.parametrize("spread", [0.3, 2, 12])
def test_attention_to_fp8(device, shape, spread):
    images, tokens, heads = shape
    qkv = torch.randn(images, tokens, 3, heads, 64, device=device)
    qkv[:, :, :2] *= spread
    check_attention(qkv.half())


def test_attention_to_fp8_at_full_size(device, full_size):
    check_attention((2 * torch.randn(3, 1157, 3, 12, 64, device=device)).half())


@pytest.mark.parametrize("shape", [(48, 290, 3, 2, 64), (8, 1157, 3, 12, 64)])
def test_attention_to_fp8_gives_the_same_bits_every_time(device, full_size, shape):
    """A tile that is refilled while it is still being read shows only now and then."""
    qkv = (2 * torch.randn(shape, device=device)).half()
    first = attention_to_fp8(qkv, 5).view(torch.uint8)
    assert all(attention_to_fp8(qkv, 5).view(torch.uint8).equal(first) for _ in range(1000))


def test_attention_to_fp8_on_other_gpus(device, monkeypatch):
    monkeypatch.setattr("rise_fast.ops.transformer.is_hopper", lambda _: False)
    check_attention(torch.randn(2, 70, 3, 3, 64, device=device).half())


def test_attention_keeps_a_nan_to_its_own_image(device):
    qkv = torch.randn(2, 5, 3, 1, 64, device=device).half()
    qkv[1, 2] = torch.nan
    assert attention_to_fp8(qkv, 1).float().isnan().any(1).tolist() == [0] * 5 + [1] * 5


def test_the_fp8_network_follows_the_fp32_one(device):
    network, pixels = busy_network()
    found = at_precision(copy.deepcopy(network), "fp8", device)(pixels.to(device))
    assert functional.cosine_similarity(found.float().cpu(), network(pixels), dim=-1).min() > 0.99


def test_fp8_passes_its_trial_with_room_to_spare(device, monkeypatch):
    monkeypatch.setattr("rise_fast.backbone.precisions.LARGEST_ERROR", LARGEST_ERROR / 2)
    assert fault_in("fp8", device) is None


def test_the_worst_token_stays_within_fp8(device):
    """It lies along a row of the weights."""
    plain = busy_network()[0].blocks[0].to(device)
    block = fused.FusedBlock(plain, FP8)
    normed = to_fp8(plain.expand.weight.half(), block.expand.input_factor, 1e-12)
    largest = block.expand(normed, torch.float16).amax() * block.hidden_factor
    assert fused.LARGEST / 2 < largest < fused.LARGEST
