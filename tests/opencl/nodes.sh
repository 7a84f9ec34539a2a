#!/usr/bin/env bash
# opencl-adreno on PoCL: nodes and fused products. Attention has a program for each size of head and
# type of cache, so most of its cases here have heads of 64 in f16.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

attention='tokens,kv-tails,*long-cache,every-key-counts,grouped-heads,one-kv-head,strided,*-queries'
attention+=',*-mask,mask*,all-masked*,last-key-only,stale-rows,soft-cap,*sinks*,alibi,sequences*'
attention+=',sums-in-f32,outlier-channels,large-values,subnormal-halves,nan-*,rows-are-independent'
attention+=',slices'

use_driver QMAT_TEST_POCL
# PoCL would compile each kernel again for a launch of 65536 threads.
node_tier "every node but attention" opencl.max_groups=1024 \
    "quantize;norm (centred);router (top_k)" "$small_nodes"
node_tier "attention" "" "attention (64 of f16;merge" attention --type f16 --case "$attention"
node_tier "a quantized cache, values that take two workgroups, and 64-bit indices" adreno.wide=1 \
    "attention (128 of q8_0" attention --type q8_0 --case head-128
node_tier "fused products" "$mat_vec,adreno.mat_vec.tile_n=2" \
    "fused_mat_vec (q8_0 from buffer);fused_mat_vec (q8_0 from buffer, gated)" fused_mul_mat \
    --type q8_0 --precision default,exact \
    --case 'gate-up,small-batches,biases,activations,neox,yarn*,indices*,result*,over-*,every-step'

# declines TEXT OPTION...
declines() {
    ! qmat check --strict "${@:2}" >"$log" 2>&1 && says "$1"
}

point "the recurrences are left to others" declines "no plugin offers it" --op ssm_scan
done_testing
