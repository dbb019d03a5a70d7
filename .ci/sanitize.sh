#!/usr/bin/env bash
# Runs the tests (or the files that are named) on the CPU, under AddressSanitizer, LeakSanitizer and UBSan.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export VLAKERN_BUILD=$PWD/build/sanitized
# Open MPI leaks by design.
./run build -DVLAKERN_CUDA=OFF -DVLAKERN_MPI=OFF -DVLAKERN_SANITIZE=ON

SANITIZED_LUA=$(command -v lua5.4)
SANITIZED_LOADER=$(ldd "$SANITIZED_LUA" | awk '/ld-linux/ {print $1}')
SANITIZED_RUNTIME=$(ldd "$VLAKERN_BUILD/libvlakern.so" | awk '/libasan/ {print $1}')
export SANITIZED_LUA SANITIZED_LOADER SANITIZED_RUNTIME
# A finding must not look like an error that a test expects, whose status is 1.
export ASAN_OPTIONS=allocator_may_return_null=1:exitcode=199 UBSAN_OPTIONS=print_stacktrace=1:exitcode=199
PATH=$PWD/.ci/sanitized:$PATH ./run test "$@"
