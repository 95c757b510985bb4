"""`info`: the build, the devices, and a check of each kernel on each of them."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast import __version__, _native, ops
from rise_fast.backbone.precisions import fault_in
from rise_fast.devices import cuda_obstacle, describe, fast_precisions
from rise_fast.errors import RiseError
from rise_fast.ops.backend import cpu_level

GRID, SIDE = 12, 48


def _planted(device: torch.device) -> tuple[Tensor, Tensor]:
    """Features that differ inside a square, and the square."""
    square = torch.zeros(1, GRID, GRID, dtype=torch.bool)
    square[:, 3:8, 4:9] = True
    noise = torch.rand(1, GRID, GRID, 16, generator=torch.Generator().manual_seed(0))
    features = 0.3 * noise + functional.one_hot(square.long(), 16)
    return features.to(device, torch.float32 if device.type == "cpu" else torch.float16), square.to(
        device
    )


def _picture(square: Tensor) -> Tensor:
    large = square.repeat_interleave(SIDE // GRID, 1).repeat_interleave(SIDE // GRID, 2)
    return (200 * large).byte()[..., None].repeat(1, 1, 1, 3)


def _vote(features: Tensor, square: Tensor) -> Tensor:
    return ops.vote(ops.make_views(features), (features[square], features[~square]), 9)


def _pasted(_: Tensor, square: Tensor) -> Tensor:
    whole = torch.tensor([[0.0, 0, 1, 1]], device=square.device)
    return ops.paste((~square).float(), square.float(), whole, GRID, 1.0)


# Each must give back the planted square.
CHECKS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mine": lambda features, _: ops.mine(features).mask,
    "vote": _vote,
    "upsample": lambda _, square: ops.upsample(square[0].float(), (3 * GRID,) * 2)[
        None, 1::3, 1::3
    ],
    "diffuse": lambda features, square: ops.diffuse(features, square.float()),
    "crop": lambda _, square: ops.crop([*_picture(square)], None, GRID)[..., 0] / 200,
    "paste": _pasted,
    "smooth": lambda _, square: ops.smooth(_picture(square), square.float())[:, ::2, ::2],
}


def check_kernels(device: torch.device) -> dict[str, str]:
    """For each kernel, and the backbone in each precision below fp32, "ok" or what went wrong."""
    features, square = _planted(device)
    verdicts = {}
    for name, check in CHECKS.items():
        try:
            right = torch.equal(check(features, square) > 0.5, square)
            verdicts[name] = "ok" if right else "WRONG RESULT"
        except (RuntimeError, RiseError) as error:
            verdicts[name] = f"FAILED: {error}"
    for precision in fast_precisions(device)[:-1]:
        fault = fault_in(precision, device)
        verdicts[precision] = f"FAILED: {fault}" if fault else "ok"
    return verdicts


def info() -> Iterator[tuple[str, bool]]:
    """Lines to print, each with whether all is well."""
    yield f"rise-fast {__version__}, torch {torch.__version__}", True
    yield f"CUDA kernels: {_native.CUDA_ARCHITECTURES or 'not built'}", True
    yield (
        f"CPU kernels: {cpu_level()}, {torch.get_num_threads()} threads",
        True,
    )
    devices = [torch.device("cpu")]
    for index in range(max(1, torch.cuda.device_count())):
        if obstacle := cuda_obstacle(index):
            yield f"GPU {index} cannot be used: {obstacle}", True
        else:
            devices.append(torch.device("cuda", index))
    for device in devices:
        yield f"\n{device} ({describe(device)}): {', '.join(fast_precisions(device))}", True
        for name, verdict in check_kernels(device).items():
            yield f"  {name:9} {verdict}", verdict == "ok"
