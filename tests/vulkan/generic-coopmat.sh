#!/usr/bin/env bash
# vulkan-generic-coopmat on lavapipe. Its kernels are tested elsewhere; this is its choice of them.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-coopmat

declines() {
    validated 0 qmat info && says "$plugin:? declines: the driver emulates its matrices"
}

ok "it leaves emulated matrices alone" declines
if ! brief; then
    unset GALLIVM_PERF
    # Wider tiles take lavapipe far longer to compile.
    variant "it multiplies when it is named" mma.own_n=8,mma.tile_n=8,mat_vec.limit=0 mma f8_e4m3 \
        --precision default
fi
done_testing
