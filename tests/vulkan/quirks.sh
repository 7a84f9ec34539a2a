#!/usr/bin/env bash
# The kernels where a driver takes the liberties that Vulkan gives it, as quirks/ emulates them.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

mkdir "$scratch/layers"
ln -s "$top_builddir/tests/vulkan/quirks/.libs/layer.so" "$scratch/layers"
echo '{"file_format_version": "1.1.0",
       "layer": {"name": "VK_LAYER_QMAT_quirks", "type": "GLOBAL", "library_path": "./layer.so",
                 "api_version": "1.4.0", "implementation_version": "1", "description": "",
                 "functions": {"vkGetInstanceProcAddr": "quirks_instance_function",
                               "vkGetDeviceProcAddr": "quirks_device_function"}}}' \
    >"$scratch/layers/quirks.json"
export VK_ADD_LAYER_PATH+=:$scratch/layers VK_INSTANCE_LAYERS+=:VK_LAYER_QMAT_quirks
export QMAT_TEST_QUIRKS

narrow=core.known_answers=0,mat_vec.threads=128,mat_vec.tile_m=16,mat_vec.tile_n=1,simt.tile_n=16

# quirky KERNELS SETTINGS OPTION...
quirky() {
    conforms "$1" --strict --settings "$narrow,$2" "${@:3}" && says "^quirks: $QMAT_TEST_QUIRKS$"
}

# shuffles NAME SETTINGS: every kernel that exchanges values between lanes.
shuffles() {
    ok "$1: products" quirky "mat_vec (f16),simt (f16)" "$2" --type q4_K --precision fast \
        --case random,mixed-magnitudes
    ok "$1: attention" quirky attention_simt,attention_reduce "$2" --op attention --type f16 \
        --precision default --case long-cache
    ok "$1: norms" quirky norm "$2" --op rms_norm --type f32 --case random
}

QMAT_TEST_QUIRKS=scramble-ids
shuffles "full subgroups, in another order than the threads" ""

# As Mesa's Intel driver may, lavapipe at this width reports subgroups of 32 and runs 16 lanes.
export LP_NATIVE_VECTOR_WIDTH=1024
half_full=vulkan.subgroup_size_control=0
shuffles "half-full subgroups, likewise" $half_full
ok "half-full subgroups: the scale of a long token" quirky to_halves $half_full --type f16 \
    --precision fast --case long-outlier
export LP_NATIVE_VECTOR_WIDTH=256

# subnormals NAME: every kernel that reads halves.
subnormals() {
    ok "$1: scales" quirky "mat_vec (f32)" "" --type q4_K,q6_K,q8_0,nvfp4 --precision exact \
        --case tiny-weights
    ok "$1: arithmetic in halves" quirky "mat_vec (f16),no simt (f16)" vulkan.denorm_preserve=0 \
        --type q6_K --precision fast --case 'tiny,tiny-weights,outlier*,mixed-magnitudes'
    ok "$1: activations" quirky "mat_vec (f32),to_floats" "" --type f16 --precision default \
        --case f16-extremes
    ok "$1: nodes" quirky copy,attention_simt "" --op get_rows,attention --type f16,q8_0 \
        --precision default --case subnormal-halves
}

QMAT_TEST_QUIRKS=flush-halves
subnormals "flushed halves"
QMAT_TEST_QUIRKS=flush-halves,denorm-preserve
ok "halves that are kept only on request" quirky "mat_vec (f32)" "" --type q6_K --precision exact \
    --case tiny-weights

QMAT_TEST_QUIRKS=unified-memory
ok "buffers beyond a small local heap" \
    validated 0 "$top_builddir/tests/vulkan/runtime.test" second-heap
ok "they were read back through the cache" says "cached memory is mapped"
ok "transfers through memory that is not coherent" quirky "" "" --type q8_0 --precision default \
    --case transfers
ok "pinned memory is coherent all the same" \
    validated 0 "$top_builddir/tests/core/memory.test" vulkan
done_testing
