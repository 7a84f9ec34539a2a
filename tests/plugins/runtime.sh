#!/usr/bin/env bash
# The shared Vulkan runtime: each point is a test in runtime.c or host_device.c, under the
# validation layer.
# shellcheck source=tests/plugins/lavapipe.sh
source "${top_srcdir:?}/tests/plugins/lavapipe.sh"

passes() {
    validated 0 "$top_builddir/tests/plugins/$1.test" "$2" && says "^ok 1 - $2$"
}

ok "buffers that come and go keep their contents" passes runtime buffers
ok "transfers in several pieces, at odd offsets" passes runtime transfers
ok "more memory than the device has is refused" passes runtime exhaustion
ok "weights beyond the range of a binding" passes runtime large-weights
ok "lists from several threads" passes runtime threads
ok "a host's own device and buffer, with the fewest features" passes host_device in-place
ok "mistakes in handing them in are named" passes host_device mistakes
ok "so is a feature that the host left out" passes host_device lacking
done_testing
