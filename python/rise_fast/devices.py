"""Chooses the device and the precision, and says so plainly when a GPU cannot be used."""

import warnings
from pathlib import Path

import psutil
import torch

from rise_fast import _native
from rise_fast.errors import RiseError, RiseWarning
from rise_fast.ops.backend import NO_CUDA_KERNELS, cpu_features

OLDEST_GPU = (7, 5)
FLOAT_FORMATS = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def cuda_obstacle(index: int = 0) -> str | None:
    """Why the GPU of this index cannot be used, or None if it can."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    if not _native.CUDA_ARCHITECTURES:
        return NO_CUDA_KERNELS
    try:
        count = _native.cuda_device_count()
    except RuntimeError as error:
        return f"no driver or device answers ({error})"
    if not torch.cuda.is_available():
        return "torch cannot start CUDA; its build may be newer than the driver"
    if index >= count:
        return f"there is no GPU {index}: {count} can be seen"
    if torch.cuda.get_device_capability(index) < OLDEST_GPU:
        return f"{torch.cuda.get_device_name(index)} is older than compute capability 7.5"
    return None


def has_nvidia_hardware() -> bool:
    displays = (
        (card / "vendor").read_text().strip()
        for card in Path("/sys/bus/pci/devices").glob("*")
        if (card / "class").read_text().startswith("0x03")
    )
    return torch.cuda.is_available() or Path("/dev/nvidiactl").exists() or "0x10de" in displays


def choose_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        obstacle = cuda_obstacle()
        if obstacle and has_nvidia_hardware():
            message = f"running on the CPU, because the GPU cannot be used: {obstacle}"
            warnings.warn(message, RiseWarning, stacklevel=2)
        name = "cpu" if obstacle else "cuda"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise RiseError(f"the device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    if obstacle := cuda_obstacle(int(index or 0)):
        raise RiseError(f"{name} cannot be used: {obstacle}")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def fast_precisions(device: torch.device) -> list[str]:
    """The formats that this device has instructions for, the fastest first."""
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)
        present = {"fp8": capability >= (8, 9), "fp16": True, "bf16": capability >= (8, 0)}
    else:
        present = {"int8": "avx2" in cpu_features(), "bf16": "bf16" in cpu_features()}
    return [name for name, there in present.items() if there] + ["fp32"]


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    # A container's limit lies below what the machine has free.
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    available = psutil.virtual_memory().available
    return min(available, int(allowed)) if allowed.isdecimal() else available


def keep_freed_memory() -> None:
    """Or each layer may get its activations afresh from the system, and take a third longer.

    glibc keeps twice the largest block that it has seen freed, if that was below 32 MiB.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"


def float_format(precision: str, device: torch.device) -> torch.dtype:
    """For the networks that have no 8-bit form. bf16 is taken over fp16 for its range."""
    if precision == "auto":
        precision = "bf16" if "bf16" in fast_precisions(device) else "fp32"
    if precision not in FLOAT_FORMATS:
        raise RiseError(f"the precision must be auto, fp32, fp16 or bf16, not {precision!r}")
    return FLOAT_FORMATS[precision]


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    """Replaces the caller's autocast, if any. In fp32 each tensor keeps its own format."""
    # Within the caller's, cached copies of weights would outlive an optimiser's step.
    return torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=False)
