#!/usr/bin/env bash
# Builds, tests and benchmarks on a GPU machine with no network: random weights, generated pictures.
# It needs the project's dependencies, pybind11, pytest and hypothesis. Each step has a time limit,
# and the limits add up to under ten minutes; a step that overruns keeps the rows it has printed.
# Name steps to run only those, with no limit: benchmarks/gpu.sh training
set -uo pipefail
cd "$(dirname "$0")/.."
out=${OUT:-build/gpu-results}
mkdir -p "$out"
wanted=" $* "
failed=()

step() {
  local name=$1 limit=$2
  shift 2
  if [[ $name != build && $wanted != "  " ]]; then
    [[ $wanted == *" $name "* ]] || return
    limit=0
  fi
  echo "== $name" | tee -a "$out/gpu.log"
  timeout "$limit" "$@" 2>&1 | tee -a "$out/gpu.log" | tail -n 25 || failed+=("$name")
}

export PYTHONPATH=$PWD/build/gpu-site HF_HUB_OFFLINE=1 PYTHONUNBUFFERED=1
# An image may come without bytecode, and each command would then compile torch's source again.
export PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$PWD/build/gpu-bytecode
step build 50 bash -ec '
  cmake -S . -B build/gpu -DCMAKE_BUILD_TYPE=Release -DRISE_FAST_CUDA=ON \
    -DCMAKE_CUDA_ARCHITECTURES=native -DPython_EXECUTABLE="$(command -v python3)" \
    -Dpybind11_DIR="$(python3 -m pybind11 --cmakedir)"
  cmake --build build/gpu -j
  rm -rf "$PYTHONPATH" && cp -r python "$PYTHONPATH" && rm -f "$PYTHONPATH"/rise_fast/*.so
  cmake --install build/gpu --prefix "$PYTHONPATH"
  python3 -c "from rise_fast.devices import *; print(describe(choose_device(\"cuda\")))"'
((${#failed[@]})) && exit 1

small='cuda and not (full_size or same_bits or chunks or large or any_shape or chain or network or test_transformer)'
step tests 40 python3 -m pytest -q tests/kernels tests/method/test_{labeler,backbone,graphs,cublas}.py \
  tests/jobs/test_gpu.py -k 'not (portable or avx or transformers or pretended or train)'
sanitize() {
  step "$1" 25 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$1" \
    --error-exitcode 1 --kernel-name kns=rise python3 -m pytest -q tests/kernels -k "$2"
}
sanitize memcheck "$small"
sanitize racecheck "$small and not (test_fused or info)"  # it aborts in Hopper's attention
step kernels 30 python3 -m benchmarks.kernels
step backbone 35 python3 -m benchmarks.backbone rise
step refined 80 python3 -m benchmarks.whole_job --recipes refined --published --torch
step rise 70 python3 -m benchmarks.whole_job --recipes rise --counts 50 2000 --large --published --torch
step baselines 35 python3 -m benchmarks.whole_job --recipes --published 10
step small_card 45 python3 -m benchmarks.small_card
step sam 35 python3 -m rise_fast bench -q --random-weights --only refined student sam-vit-{base,huge}/box
step files 10 python3 -m benchmarks.files
step training 110 python3 -m benchmarks.training

echo "failed or overran: ${failed[*]:-nothing}"
((${#failed[@]} == 0))
