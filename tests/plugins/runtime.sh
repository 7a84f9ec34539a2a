#!/usr/bin/env bash
# The shared Vulkan runtime: each point is a test in runtime.c, under the validation layer.
# shellcheck source=tests/plugins/lavapipe.sh
source "${top_srcdir:?}/tests/plugins/lavapipe.sh"

passes() {
    validated 0 "$top_builddir/tests/plugins/runtime.test" "$1" && says "^ok 1 - $1$"
}

ok "buffers that come and go keep their contents" passes buffers
ok "transfers in several pieces, at odd offsets" passes transfers
ok "more memory than the device has is refused" passes exhaustion
ok "weights beyond the range of a binding" passes large-weights
ok "lists from several threads" passes threads
done_testing
