#!/usr/bin/env bash
# The adapter on OpenCL, whose runtime pins no memory: with nodes, and with products only.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

passes() {
    QMAT_DEVICE=opencl logged "$top_builddir/tests/ggml/adapter.test" "$@" && says "ok 1 - " "!not ok"
}

use_driver QMAT_TEST_POCL
point "it is a GPU" passes unpinned
QMAT_SETTINGS=adreno.nodes=0 point "without nodes, ggml's CPU back end does the rest" \
    passes products-only
done_testing
