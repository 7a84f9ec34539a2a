#!/usr/bin/env bash
# The experts of a layer as one op, in each kernel.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt
fused=fused_experts
no_nodes+=",no add_id,no weighted_sum"

fuses "they need no nodes" "mat_vec (f32),simt (f32),route,epilogue,$no_nodes" q8_0 \
    random,one-expert,all-experts,crowded,odd-strides,halves,over-input,few-workgroups,several-submissions
ok "after the known answer, and as separate ops" conforms "epilogue,add_id,weighted_sum" --strict \
    --op fused_experts --type q8_0 --precision default \
    --case "ids-out-of-range*,over-residual,mixed-gate,half-sources,slices-over-input"
fuses "hard values, in integers" "mat_vec (int16),$no_nodes" q4_0 magnitudes,long-rows \
    mat_vec.arithmetic=2,simt.splits=2
fuses "at precision exact" "no simt (f32)" q4_0 eight-of-many,all-experts "" --precision exact
fuses "where subgroups need not be full" "$no_nodes" q8_0 odd-strides vulkan.subgroup_size_control=0

fuses "beside their router" "router,$no_nodes" q8_0 'routed*' vulkan.compute_units=200
ok "they ranked its logits" says "gate and up run beside their router"

use_coopmat1
fuses "on tensor cores" mma,to_halves q8_0 random,ids-out-of-range,crowded,magnitudes
fuses "in narrow and wide tiles" "mma,$no_nodes" q8_0 crowded,ids-out-of-range mma.own_n=16,mma.tile_n=16
fuses "with split k" "mma,$no_nodes" q8_0 long-rows mma.splits=2
done_testing
