"""One test body for every device and vector level: ask for `target`."""

import os
from dataclasses import dataclass

import pytest
import torch

from rise_fast import _native
from rise_fast.devices import cuda_obstacle
from rise_fast.ops import backend

EMULATED = "RISE_FAST_EMULATED" in os.environ
NAMES = ["emulated"] if EMULATED else _native.cpu_levels() + ["cuda"] * (not cuda_obstacle())


@dataclass
class Target:
    name: str
    device: str

    @property
    def runs_cuda_source(self):
        return self.name in ("cuda", "emulated")

    def put(self, array, dtype=None):
        return torch.from_numpy(array.copy()).to(self.device, dtype)

    def slack(self, dtype):
        """The error of a cosine: the CUDA kernels keep half-precision inputs in fp16."""
        return 1.5e-3 if self.runs_cuda_source and dtype != torch.float32 else 2e-6


@pytest.fixture(params=NAMES)
def target(request, monkeypatch):
    name = request.param
    if name == "emulated":
        import emulated

        emulating = backend.Backend(emulated.Cuda(0), has_half=True, chunk_bytes=1 << 20)
        monkeypatch.setattr(backend, "Backend", lambda *_, **__: emulating)
        monkeypatch.setattr("rise_fast.ops.transformer.cpu_features", frozenset)
        monkeypatch.setattr("rise_fast.ops.transformer.is_hopper", lambda _: True)
    elif name != "cuda":
        monkeypatch.setenv("RISE_FAST_CPU", name)
    # This fills every new tensor with NaN, which shows what a kernel reads or leaves unwritten.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    yield Target(name, "cuda" if name == "cuda" else "cpu")
    torch._C._set_deterministic_algorithms(False)


@pytest.fixture
def full_size():
    if EMULATED:
        pytest.skip("too large to emulate")


def get(tensor):
    return tensor.cpu().double().numpy() if tensor.is_floating_point() else tensor.cpu().numpy()
