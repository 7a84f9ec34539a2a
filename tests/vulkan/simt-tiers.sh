#!/usr/bin/env bash
# vulkan-generic-simt on other subgroup sizes, with features hidden, and with limits lowered.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

floats="mat_vec (f32),simt (f32)"
halves="mat_vec (f16),simt (f16)"
integers="mat_vec (int16)"
no_halves="no mat_vec (f16),no simt (f16)"
no_integers="no mat_vec (int16)"
# The table takes halves unless dot products are fast, and lavapipe's are not.
dots=mat_vec.arithmetic=2
# The tiles of simt-types.sh, whose pipelines serve every n.
narrow=mat_vec.threads=128,mat_vec.tile_m=16,mat_vec.tile_n=1,simt.tile_n=16

# subgroups SIZE NAME SETTINGS KERNELS TYPES
subgroups() {
    local -x LP_NATIVE_VECTOR_WIDTH=$((32 * $1))
    tier "subgroups of $1, $2" "$narrow,$3" "$4" "$5" --precision all
    ok "lavapipe took that width" says "^# qmat .* $LP_NATIVE_VECTOR_WIDTH bits"
}

subgroups 4 "in f32 and halves" "" "$floats,$halves" iq4_xs
subgroups 4 "with dot products" "$dots" "$integers" q4_K
subgroups 16 "in f32 and halves" "" "$floats,$halves" iq3_xxs
subgroups 16 "with dot products" "$dots" "$integers" iq3_xxs
# Lavapipe runs at most 16 lanes. Subgroups of 32, where mat-vec leaves out barriers, need a GPU.
subgroups 16 "with dot products and shared scales" "$dots,mat_vec.scale_cache=1" "$integers" q5_K

variant "no fp16" "$narrow,vulkan.fp16=0" "$floats,$no_halves" q6_K,iq4_xs
tier "no fp16, with dot products" "$narrow,$dots,vulkan.fp16=0" "$integers,$no_halves" q6_K
variant "no int8, which dot products do not need" "$narrow,$dots,vulkan.int8=0" "$integers" q6_K
variant "no dot products" "$narrow,$dots,vulkan.integer_dot=0" "$halves,$no_integers" q6_K
variant "no choice of subgroup size" "$narrow,vulkan.subgroup_size_control=0" "$halves" q6_K

bare=vulkan.fp16=0,vulkan.int8=0,vulkan.integer_dot=0,vulkan.subgroup_size_control=0
variant "none of those features" "$narrow,$dots,$bare,vulkan.coopmat=0" \
    "$floats,$no_halves,$no_integers" q6_K,iq4_xs

# f32 takes the most room for tiles, and these two types for codebooks: 16 and 8 KiB.
variant "16 KiB of shared memory" vulkan.shared_bytes=16384 "$floats,$halves" f32,iq1_m,iq2_s
tier "128 threads" vulkan.max_threads=128 "$halves,route" q8_0 \
    --precision fast --case decode,long-rows,basic
tier "64 workgroups along each axis" vulkan.max_groups=64 "$halves,route" q8_0 \
    --precision fast --case many-vectors,many-batches,most-experts,all-to-one
tier "no features, and all limits at their lowest" \
    "$bare,vulkan.shared_bytes=16384,vulkan.max_threads=128,vulkan.max_groups=64" \
    "$floats,$no_halves" q4_K --precision fast --case rows,basic
done_testing
