"""Runs tests/kernels on the CUDA kernels' own source, emulated on the CPU under sanitizers."""

import os
import subprocess
import sys
from pathlib import Path

import pybind11
import pytest

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / f"emulator-{sys.implementation.cache_tag}"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the emulator needs Linux")


@pytest.fixture(scope="module")
def sanitized_python():
    found = [f"-Dpybind11_DIR={pybind11.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
    subprocess.run(["cmake", "-S", ROOT / "tests/emulator", "-B", BUILD, *found], check=True)
    subprocess.run(["cmake", "--build", BUILD, "-j", str(os.cpu_count())], check=True)
    runtimes = (
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:alloc_dealloc_mismatch=0",
        "PYTHONPATH": os.pathsep.join([str(BUILD), os.environ.get("PYTHONPATH", "")]),
        "RISE_FAST_EMULATED": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, text=True, capture_output=True
    )


def test_cuda_kernels_pass_the_kernel_tests(sanitized_python):
    run = sanitized_python(
        "-m", "pytest", "tests/kernels", "-xq", "--capture=sys", "-p", "no:cacheprovider"
    )
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-6000:]


@pytest.mark.parametrize(
    ("fault", "sign"),
    [(0, "result 63"), (1, "result -1"), (2, "never reach"), (3, "heap-buffer-overflow")],
    ids=["sound", "missing barrier", "divergent barrier", "overrun"],
)
def test_emulator_exposes_faults(sanitized_python, fault, sign):
    run = sanitized_python(
        "-c", f"import emulated; print('result', emulated.first_of_reversed({fault}))"
    )
    assert sign in run.stdout + run.stderr
