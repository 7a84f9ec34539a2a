#!/usr/bin/env bash
# The shared Vulkan runtime: each point is a test in the C file that it names, under the validation
# layer.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"

passes() {
    validated 0 "$top_builddir/tests/vulkan/$1.test" "$2" && says "^ok 1 - $2$"
}

ok "buffers that come and go keep their contents" passes runtime buffers
ok "transfers in several pieces, at odd offsets" passes runtime transfers
ok "more memory than the device has is refused" passes runtime exhaustion
ok "weights beyond the range of a binding" passes runtime large-weights
ok "lists from several threads" passes runtime threads
ok "a host's own device and buffer, with the fewest features" passes host_device in-place
ok "mistakes in handing them in are named" passes host_device mistakes
ok "so is a feature that the host left out" passes host_device lacking
ok "waits poll on discrete GPUs alone, unless the user says otherwise" passes waits defaults
ok "polling ends with the work, or gives way to sleep" passes waits ends
ok "a timeout holds while polling" passes waits timeouts
ok "a poll that fails is repeated, and a lost device is reported" passes waits faults
ok "the passes of an op compile side by side" validated 0 "$top_builddir/tests/vulkan/builds.test"
ok "pinned buffers, free memory, and weights in a buffer" \
    validated 0 "$top_builddir/tests/core/memory.test" vulkan
ok "activations and results in 16 bits" validated 0 "$top_builddir/tests/core/half_types.test" vulkan
ok "a buffer costs the same among many" exits_with 0 "$top_builddir/tests/core/scaling.test" vulkan
ok "a child process does not hang" exits_with 0 "$top_builddir/tests/core/fork.test" vulkan
done_testing
