"""The network in each precision, and the trial that a precision must pass before it is used.

What the fast paths rely on differs with the processor, the driver and the libraries. A fault there
gives finite features, and so wrong masks that nothing later would notice.
"""

import warnings
from typing import cast

import torch
from torch import Tensor, nn

from rise_fast.backbone.fused import FP8, FusedBlock, carrier_of
from rise_fast.backbone.network import Architecture, Block, VisionTransformer
from rise_fast.backbone.quantised import QuantisedBlocks
from rise_fast.devices import FLOAT_FORMATS, computing_in, describe, fast_precisions
from rise_fast.errors import RiseError, RiseWarning

FORMATS = FLOAT_FORMATS | {"fp8": FP8, "int8": torch.int8}

# 290 tokens fill more than one block of queries, and end within a tile of keys.
TRIAL_SHAPE, TRIAL_GRID = Architecture(width=128, depth=1, heads=2, hidden=128, patch=8), 17
GPU_COPIES = 24  # give attention more tasks than a GPU has multiprocessors
LARGEST_ERROR = 0.15  # of a token; rounding to fp8 gives a third of this
NARROWEST_FOR_FP8 = 768  # dinov2-small, of width 384, loses 0.006 of S-measure to it


def at_precision(
    network: VisionTransformer, precision: str, device: torch.device
) -> VisionTransformer:
    dtype, plain = FORMATS[precision], cast(list[Block], list(network.blocks.children()))
    blocks: nn.Module
    if dtype == torch.int8:
        carrier = torch.bfloat16 if "bf16" in fast_precisions(device) else torch.float32
        blocks = QuantisedBlocks(plain, carrier)
    elif dtype == FP8 or (device.type == "cuda" and dtype != torch.float32):
        carrier = carrier_of(dtype)
        blocks = nn.Sequential(*(FusedBlock(block.to(device), dtype) for block in plain))
    else:
        return network.to(device, dtype)
    network.blocks = nn.Identity()
    network.to(device, carrier).blocks = blocks
    return network


def choose_precision(name: str, device: torch.device, width: int) -> str:
    """`auto` is the fastest that suits the width and passes its trial. Others must pass it too."""
    fast = fast_precisions(device)
    if name in ("fp8", "int8") and name not in fast:
        raise RiseError(f"{describe(device)} has no {name} products; it has {', '.join(fast)}")
    suited = [precision for precision in fast if precision != "fp8" or width >= NARROWEST_FOR_FP8]
    for precision in suited if name == "auto" else [name]:
        if precision == "fp32" or not (fault := fault_in(precision, device)):
            break
        failure = f"{precision} does not work on {describe(device)}"
        if name != "auto":
            raise RiseError(f"{failure}; precision auto finds one that does. {fault}")
        warnings.warn(f"{failure}, so a slower one is used. {fault}", RiseWarning, stacklevel=2)
    return precision


def fault_in(precision: str, device: torch.device) -> str | None:
    """Why a small network in this precision does not give what it does in fp32 on the CPU."""
    network, pixels = _trial()
    copies = GPU_COPIES if device.type == "cuda" else 1
    batch = pixels.to(device).repeat(copies, 1, 1, 1)
    with computing_in(torch.float32, pixels.device), computing_in(torch.float32, device):
        expected = network(pixels).to(device)
        try:
            found = at_precision(network, precision, device)(batch)
        except torch.OutOfMemoryError:
            raise
        except (RiseError, RuntimeError, ValueError) as refusal:
            return str(refusal)
    errors = (found.unflatten(0, (copies, -1)) - expected).norm(dim=-1) / expected.norm(dim=-1)
    error = float(errors.max())
    return None if error <= LARGEST_ERROR else f"Its features differ from fp32's by {error:.0%}"


def _trial() -> tuple[VisionTransformer, Tensor]:
    """A network in whose result every step shows, and two pictures."""
    side = TRIAL_GRID * TRIAL_SHAPE.patch
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = VisionTransformer(TRIAL_SHAPE, TRIAL_GRID).float().requires_grad_(False)
        pixels = torch.randint(256, (2, side, side, 3), dtype=torch.uint8)
    qkv = cast(Block, next(network.blocks.children())).qkv
    network.embed.weight.div_(2)  # or the block would add little
    qkv.weight.mul_(2)  # or attention would be a plain mean
    qkv.bias.chunk(3)[1].mul_(60)  # moves all of a query's scores, but not those of padding
    return network, pixels
