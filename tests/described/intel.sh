#!/usr/bin/env bash
# vulkan-intel on lavapipe, whose cooperative matrices work only with subgroups of 8. The kernels are
# those of the other plugins, so these are the variants and tiles that only this one chooses.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-intel

# offers PATTERN OPTION...
offers() {
    validated 0 qmat info --plugin $plugin "${@:2}" && says "$plugin serves \(.*$1"
}

declines() {
    validated "$1" qmat info "${@:3}" && says "$plugin:? declines: $2"
}

refuses_uneven_slices() {
    exits_with 1 qmat check --plugin $plugin --type q8_0 --case shapes/broadcast --precision default \
        --settings core.known_answers=0,mat_vec.limit=0,mma.threads=256 &&
        says "must satisfy job->steps %" && says "n=33 k=256: did not run"
}

ok "it leaves other vendors' devices alone" declines 0 "the device is not Intel's"
ok "it requires subgroup sizes" declines 1 "the device lacks the feature subgroupSizeControl" \
    --plugin $plugin --settings vulkan.subgroup_size_control=0

ok "subgroups of 8, no matrices" offers "SIMT.* subgroups of 8" --settings vulkan.coopmat=0
tier "q3_K is right there" vulkan.coopmat=0 "mat_vec (f16),simt (f16),no mma" q3_K \
    --precision fast

if ! brief; then
    export LP_NATIVE_VECTOR_WIDTH=512
    ok "subgroups of 16 count as Xe2" offers "Xe2: mul_mat on SIMT.* subgroups of 16"
    tier "q2_K is right there" "" "mat_vec (int16),simt (f16)" q2_K --precision fast

    export LP_NATIVE_VECTOR_WIDTH=256
    unset GALLIVM_PERF
    ok "subgroups of 8, with matrices" offers "8x8x8 matrices"
    tier "q4_0 is right there" mma.own_n=8,mma.tile_n=8 mma q4_0 --precision default
    ok "uneven slices of k, which lavapipe gets wrong, are refused" refuses_uneven_slices
fi
done_testing
