#!/usr/bin/env bash
# The host's side of opencl-adreno: devices, packing, faults, timeouts, cached binaries and threads.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

# passes PROGRAM ARGUMENT...: one of the tests in C.
passes() {
    logged "$top_builddir/tests/$1" "${@:2}" && says "ok 1 - " "!not ok"
}

# without_forcing TEXT...: what `qmat info` says.
without_forcing() {
    QMAT_PLUGIN="" logged qmat info && says "$@"
}

ok "without a driver, the processor serves" without_forcing "no OpenCL driver is installed" \
    "Device cpu:0 (default)"

use_driver QMAT_TEST_POCL
point "PoCL is listed, and is not the default" without_forcing "Device opencl:0: " \
    "not an Adreno" "Device cpu:0 (default)"
tier "every type packs" "" "" all default packing/round-trip,neighbours,packing/memory
point "every allocation and driver call may fail" passes opencl/faults.test
sed -n 's/^ok [0-9]* -/#/p' "$log"
QMAT_SETTINGS=core.known_answers=0 point "threads share a device, and have their own" \
    passes core/threads.test opencl-adreno
point "a buffer costs the same among many" "$top_builddir/tests/core/scaling.test" opencl
point "a child process does not hang" passes core/fork.test opencl
done_testing
