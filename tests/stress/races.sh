#!/usr/bin/env bash
# `make check-races`: the tests that use threads, on the cpu plugin, on lavapipe and on PoCL.
set -euo pipefail
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"
cd "$top_builddir"
grep -q '^CFLAGS = .*-fsanitize=thread' Makefile || {
    echo "configure with CFLAGS=-fsanitize=thread to look for races"
    exit 1
}

export TSAN_OPTIONS=halt_on_error=1 QMAT_CACHE_DIR=""
QMAT_PLUGIN_PATH=$PWD/plugins/cpu/.libs tests/core/threads.test

# The drivers are not instrumented, and the sanitizer cannot see their locks.
TSAN_OPTIONS+=:ignore_noninstrumented_modules=1
export XDG_CACHE_HOME=$PWD/tests/cache
[[ ! -d $top_srcdir/.toolchain ]] || XDG_CACHE_HOME=$top_srcdir/.toolchain/cache

# on_driver PLUGIN
on_driver() {
    local -x QMAT_PLUGIN=$1 QMAT_PLUGIN_PATH=$PWD/plugins/$1/.libs
    tests/core/threads.test "$1"
    ! thorough || tests/stress/soak.test 1000 8
}

# Few pipelines, and quick to compile.
QMAT_SETTINGS=mat_vec.tile_n=1,simt.tile_n=16 GALLIVM_PERF=nopt LP_NATIVE_VECTOR_WIDTH=256 \
    on_driver vulkan-generic-simt
OCL_ICD_VENDORS=${QMAT_TEST_POCL:?configure found no PoCL} POCL_CACHE_DIR=$XDG_CACHE_HOME/pocl \
    on_driver opencl-adreno
