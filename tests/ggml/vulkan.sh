#!/usr/bin/env bash
# The adapter on lavapipe, whose plugin packs weights and has a real queue.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
adapter=$top_builddir/tests/ggml/adapter.test

passes() {
    validated 0 "$@" && says "^ok 1 - " && { ! grep "^not ok" "$log"; }
}

ok "a software device is no GPU" passes "$adapter" no-gpu
ok "it serves when it is named" passes env QMAT_DEVICE=vulkan "$adapter"
done_testing
