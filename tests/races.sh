#!/usr/bin/env bash
# `make check-races`: the tests that use threads, on the cpu plugin and on lavapipe.
set -euo pipefail
cd "${top_builddir:?}"
grep -q '^CFLAGS = .*-fsanitize=thread' Makefile || {
    echo "configure with CFLAGS=-fsanitize=thread to look for races"
    exit 1
}

export TSAN_OPTIONS=halt_on_error=1 QMAT_CACHE_DIR=""
export QMAT_PLUGIN_PATH=$top_builddir/plugins/cpu/.libs
tests/threads.test

# Lavapipe is not instrumented, and the sanitizer cannot see its locks.
TSAN_OPTIONS+=:ignore_noninstrumented_modules=1
export QMAT_PLUGIN_PATH=$top_builddir/plugins/vulkan-generic-simt/.libs
# With these, Mesa's cache has the pipelines that tests/plugins has compiled.
export QMAT_SETTINGS=mat_vec.tile_n=1,simt.tile_n=16 GALLIVM_PERF=nopt LP_NATIVE_VECTOR_WIDTH=256
export XDG_CACHE_HOME=$top_builddir/tests/cache
[[ ! -d ${top_srcdir:?}/.toolchain ]] || XDG_CACHE_HOME=$top_srcdir/.toolchain/cache
tests/threads.test vulkan-generic-simt
[[ ${QMAT_TEST_THOROUGH-} != 1 ]] || tests/soak.test 1000 8
