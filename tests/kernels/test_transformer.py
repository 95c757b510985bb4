import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from rise_fast.backbone.precisions import at_precision
from rise_fast.ops import backend, products
from rise_fast.ops.transformer import Scaled, attention, rounded_attention, token_pass
from tests.helpers import busy_network, plain_attention


@pytest.fixture
def on_cpu(target):
    if target.runs_cuda_source:
        pytest.skip("a GPU has fp8 instead")


@pytest.fixture
def on_avx2(target):
    if target.name != "avx2":
        pytest.skip("no other level has attention in integers")


@pytest.mark.parametrize("width", [24, 520])
@pytest.mark.parametrize("step", ["none", "gelu", "residual"])
def test_token_pass(on_cpu, step, width):
    torch.manual_seed(0)
    raw, stream = torch.randn(2, 5, width)
    raw, stream = (50 * raw).bfloat16(), stream.clone()
    token_scales = torch.rand(5)
    column_scales, bias = (torch.rand(width) / 9 for _ in range(2))
    expected = raw.double() * token_scales[:, None] * column_scales + bias
    options = {"gelu": step == "gelu"}
    if step == "gelu":
        expected = functional.gelu(expected)
    if step == "residual":
        options |= {"stream": stream, "norm_eps": 1e-6}
        added = stream + expected
        expected = functional.layer_norm(added, [width], eps=1e-6)

    rows, scales = token_pass(Scaled(raw, token_scales), column_scales, bias, torch.int8, **options)
    assert ((rows.double() * scales[:, None] - expected).abs() <= scales[:, None] / 2 + 1e-5).all()
    assert set(rows.abs().amax(1).tolist()) == {127}
    if step == "residual":
        torch.testing.assert_close(stream, added.float())


def test_quantising_does_not_hide_a_nan(on_cpu):
    raw = torch.ones(2, 16, dtype=torch.bfloat16)
    raw[0, 3] = torch.nan
    ones = torch.ones(16)
    assert token_pass(Scaled(raw), ones, ones, torch.int8).scales.isnan().tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("shape", [(2, 131, 3), (1, 1, 1), (1, 64, 1)])
def test_attention(target, shape):
    torch.manual_seed(0)
    images, tokens, heads = shape
    qkv = (2 * torch.randn(images, tokens, 3, heads, 64, device=target.device)).bfloat16()
    expected = plain_attention(qkv)
    assert (attention(qkv) - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("sharpness", [0, 1, 4])
@pytest.mark.parametrize("shape", [(2, 131, 3), (1, 1, 1), (3, 16, 1), (1, 1157, 1)])
def test_rounded_attention(on_avx2, shape, sharpness):
    torch.manual_seed(0)
    images, tokens, heads = shape
    qkv = torch.randn(images, tokens, 3, heads, 64)
    qkv[:, :, 0] *= sharpness
    qkv[:, :, 1] += 3  # so that the padding's scores are far from the others
    qkv[:, 0, 2] *= 4
    expected = plain_attention(qkv)
    assert (rounded_attention(qkv) - expected).norm() < 0.015 * expected.norm()


def test_rounded_attention_does_not_overflow(on_avx2):
    qkv = torch.full((1, 1157, 3, 1, 64), 1e4)
    qkv[:, 3:, 1:] *= -1
    qkv[:, ::2, 0] *= -1
    assert torch.allclose(rounded_attention(qkv).double(), plain_attention(qkv), rtol=0.02)


@pytest.mark.parametrize("part", range(3))
def test_rounded_attention_does_not_hide_a_nan(on_avx2, part):
    qkv = torch.ones(2, 20, 3, 1, 64)
    qkv[0, 7, part, 0, 5] = torch.nan
    assert rounded_attention(qkv)[:, 7].isnan().any(1).tolist() == [True, False]


@pytest.fixture(params=["as it is", "without VNNI"])
def processor(request, monkeypatch):
    if request.param == "without VNNI":
        monkeypatch.setattr(products, "cpu_features", lambda: backend.cpu_features() - {"vnni"})


def test_byte_products_are_exact_at_the_extremes(processor):
    @given(st.integers(2, 40), st.integers(2, 200), st.integers(2, 40))
    def check(count, width, outputs):
        torch.manual_seed(0)
        weight = torch.randn(outputs, width)
        rows = (127 * weight.sign()[torch.randint(outputs, (count,))]).to(torch.int8)
        multiply, scales = products.byte_product(weight)
        rounded = (weight / scales[:, None]).round()
        assert torch.equal(multiply(rows).float(), rows.float() @ rounded.T)
        assert (rounded.abs().amax(1) >= 63).all()

    check()


def test_the_int8_network_follows_the_fp32_one(on_cpu, processor):
    network, pixels = busy_network()
    found = at_precision(copy.deepcopy(network), "int8", torch.device("cpu"))(pixels)
    assert functional.cosine_similarity(found.float(), network(pixels), dim=-1).min() > 0.99
