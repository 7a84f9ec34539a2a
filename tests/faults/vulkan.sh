#!/usr/bin/env bash
# Faults in the Vulkan runtime, under the validation layer, which sees memory freed while in use.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"

# Other tests validate these shaders, and here each is loaded many times.
export VK_KHRONOS_VALIDATION_CHECK_SHADERS=false
export VK_KHRONOS_VALIDATION_MESSAGE_ID_FILTER=VALIDATION-SETTINGS

program=$top_builddir/tests/faults/vulkan.test
if brief; then
    unset VK_INSTANCE_LAYERS
    ok "every allocation may fail" exits_with 0 "$program" memory
else
    ok "every allocation and driver call may fail" validated 0 "$program"
fi
grep '^ok' "$log" | sed 's/^ok [0-9]* -/#/'
done_testing
