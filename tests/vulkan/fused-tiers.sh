#!/usr/bin/env bash
# Fused products: each step, hard values, other tiles and subgroups, and the tensor-core kernel.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

fuses "each step" "epilogue,$no_nodes" q4_0 \
    biases,neox,yarn-far-out,indices-out-of-range,result-types,few-workgroups,whole-tiles-apart
fuses "the norm of hard values, in integers" "mat_vec (int16),$no_nodes" q4_0 \
    norm-magnitudes,norm-not-finite,norm-outlier,long-rows mat_vec.arithmetic=2
fuses "at precision exact" "$no_nodes" q4_0 small-batches "" --precision exact
fuses "results over their sources, and steps that are left to nodes" norm,copy,quantize q4_0 \
    over-residual,over-input,odd-strides,quantized-cache,several-submissions
fuses "in halves, with warp tiles of 32 rows and split k" "mat_vec (f16),to_halves,$no_nodes" q4_K \
    gate-up mat_vec.own_m=32,mat_vec.tile_m=64,mat_vec.threads=128,simt.splits=2 --precision fast
fuses "where subgroups need not be full" "$no_nodes" q8_0 gate-up vulkan.subgroup_size_control=0

use_coopmat1
fuses "on tensor cores, with split k" mma,to_halves,epilogue q8_0 long-rows mma.splits=2
fuses "a gate and rope in the tensor-core kernel" "mma,no epilogue,$no_nodes" q8_0 \
    gate-up,biases,neox,indices-out-of-range,whole-tiles
fuses "the same, with taller tiles" "mma,no epilogue,$no_nodes" q4_K gate-up \
    mma.tile_m=64,mma.own_m=32,mma.tile_n=16
fuses "and with three warps along m, as in one wave" "mma,no epilogue,$no_nodes" q8_0 gate-up,whole-tiles \
    mma.tile_m=48,mma.own_m=16,mma.threads=48
done_testing
