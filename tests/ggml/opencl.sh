#!/usr/bin/env bash
# The adapter on a device whose plugin has products only, and whose runtime pins no memory.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

passes() {
    QMAT_DEVICE=opencl logged "$top_builddir/tests/ggml/adapter.test" products-only &&
        says "ok 1 - " "!not ok"
}

use_driver QMAT_TEST_POCL
point "ggml's CPU back end does the rest" passes
done_testing
