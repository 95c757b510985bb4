"""Our calls to cuBLASLt: on a GPU if there is one, and on a stand-in for the library."""

import ctypes
import shutil
import subprocess
from contextlib import nullcontext
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from rise_fast import RiseError
from rise_fast.backbone.fused import FP8, carrier_of
from rise_fast.devices import cuda_obstacle, fast_precisions
from rise_fast.ops import cublas
from tests.helpers import plain_product

SOURCE = Path(__file__).parents[1] / "emulator/cublas_lt.cpp"


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    wheels = (wheel for wheel in distributions() if wheel.name.startswith("nvidia-cublas"))
    headers = [
        file.locate() for wheel in wheels for file in wheel.files if file.name == "cublasLt.h"
    ]
    if not headers or not shutil.which("nvcc"):
        pytest.skip("the stand-in needs nvcc, and the cuBLAS that comes with torch")
    path = tmp_path_factory.mktemp("cublas") / "stand_in.so"
    flags = f"-fPIC,-idirafter,{headers[0].parent}"
    subprocess.run(["nvcc", "-shared", "-Xcompiler", flags, SOURCE, "-o", path], check=True)
    return ctypes.PyDLL(path)


@pytest.fixture(params=["cpu"] + ["cuda"] * (not cuda_obstacle()))
def device(request, monkeypatch):
    if request.param == "cpu":
        library = request.getfixturevalue("stand_in")
        monkeypatch.setattr(ctypes, "PyDLL", lambda _: library)
        for name in ("_library", "_handle"):
            monkeypatch.setattr(cublas, name, getattr(cublas, name).__wrapped__)
        monkeypatch.setattr(torch.cuda, "device", nullcontext)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=0))
    elif "fp8" not in fast_precisions(torch.device("cuda")):
        pytest.skip("this GPU has no fp8")
    torch.manual_seed(0)
    return torch.device(request.param)


def operands(device, dtype, width):
    rows, weight = (torch.randn(count, width, device=device).to(dtype) for count in (77, 48))
    return rows, weight, torch.randn(48, device=device).to(carrier_of(dtype)), 0.1


@pytest.mark.parametrize("dtype", [FP8, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("step", ["none", "add", "gelu"])
def test_product(device, dtype, step):
    given = operands(device, dtype, 128)
    out = torch.randn(77, 48, device=device).to(dtype if step == "gelu" else carrier_of(dtype))
    steps = {"add": step == "add", "gelu": step == "gelu"}
    if out.dtype == FP8:
        steps["out_scale"] = torch.tensor(5.0, device=device)
    expected = plain_product(*given, out.float(), **steps)
    error = cublas.fused_product(*given, out, **steps).float() - expected
    assert error.norm() < (0.04 if out.dtype == FP8 else 0.005) * expected.norm()


def test_a_refusal_names_a_way_out(device):
    out = torch.empty(77, 48, device=device, dtype=torch.float16)
    with pytest.raises(RiseError, match=r"cublasLtMatmul failed: \w.*Precision fp32"):
        cublas.fused_product(*operands(device, FP8, 7), out)
