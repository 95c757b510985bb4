"""The GPU's fp8 blocks on the CPU, to score them where there is no GPU.

Every tensor is rounded as it is there, but attention and the products' sums are exact.
"""

from torch import Tensor

from rise_fast.backbone import fused, precisions
from rise_fast.devices import fast_precisions
from rise_fast.ops.transformer import attention
from tests.helpers import plain_product, plain_to_fp8


def _attention_to_fp8(qkv: Tensor, factor: float) -> Tensor:
    return plain_to_fp8(attention(qkv.float()).flatten(0, 1), factor)


def emulate_fp8() -> None:
    """From now on the CPU takes precision fp8, though `auto` does not choose it."""
    precisions.fast_precisions = lambda device: [*fast_precisions(device), "fp8"]
    fused.fused_product = plain_product
    fused.to_fp8, fused.attention_to_fp8 = plain_to_fp8, _attention_to_fp8
