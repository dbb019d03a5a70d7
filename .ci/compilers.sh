#!/usr/bin/env bash
# Builds with the other compilers that docs/install.md names: clang, and the oldest CUDA toolkit.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
builds=$(realpath -m "${VLAKERN_BUILD:-build}")
# shellcheck source=tools/packages.sh
source tools/packages.sh
need clang libomp-dev

export VLAKERN_BUILD=$builds/clang
CC=clang ./run build -DVLAKERN_CUDA=OFF -DVLAKERN_WERROR=ON
./run test tests/coverage tests/nn/ tests/plain/ tests/machines/limits

toolkit=$builds/cuda-12.0
if [[ ! -f $toolkit/targets/x86_64-linux/include/nvrtc.h ]]; then
    from_conda_forge create "$toolkit" cuda-version=12.0 cuda-nvcc-impl cuda-cccl cuda-nvrtc libcublas-dev
    # Only nvrtc.h is taken from 12.1, as not every mirror has 12.0's.
    from_conda_forge install "$toolkit" --no-deps cuda-nvrtc-dev=12.1
fi
export VLAKERN_BUILD=$builds/oldest-cuda
CUDACXX=$toolkit/bin/nvcc ./run build -DVLAKERN_WERROR=ON -DVLAKERN_CUDA_ARCHITECTURES=90-real
./run test workbench/kernel workbench/fuse machines/driver
