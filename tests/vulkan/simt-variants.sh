#!/usr/bin/env bash
# The variants of the SIMT kernels that the table does not choose on lavapipe.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt
# Subgroups of 4 compile a fifth sooner. simt-tiers.sh has the other sizes.
LP_NATIVE_VECTOR_WIDTH=128

# Each kernel alone, with one tile for every n: a single pipeline for each type and arithmetic.
mat_vec=mat_vec.limit=64,mat_vec.tile_n=2
simt=mat_vec.limit=0,simt.tile_n=16
both_mat_vecs="mat_vec (f32),mat_vec (f16)"
both_simts="simt (f32),simt (f16)"

# Linear with and without an offset, bytes, look-up, ternary, grids with nudges and with signs.
families=q5_K,q6_K,q8_0,iq4_xs,tq1_0,iq1_m,iq3_xxs
tier "mat-vec with dot products, in every family" "$mat_vec,mat_vec.arithmetic=2" \
    "mat_vec (int16)" "$families,q4_1,q2_K"
tier "dot products with tails, offsets and experts" mat_vec.arithmetic=3 "mat_vec (int16)" q8_0 \
    --precision default --case 'shapes/tails,f16-offsets,basic,f16-outlier-*,experts-outlier-*'
tier "outliers in a warp's 33rd step, two panels and a cache of scales" \
    "$mat_vec,mat_vec.arithmetic=2,mat_vec.threads=64,mat_vec.own_m=32,mat_vec.tile_m=32,mat_vec.scale_cache=1" \
    "mat_vec (int16)" q4_K --precision default --case long-outlier-rows --thorough

tier "mul_mat on floats in halves" "$simt,simt.arithmetic=2" "simt (f16),to_halves" f32,f16,bf16 \
    --precision fast
tier "long sums of equal terms" simt.splits=1 "$both_mat_vecs,$both_simts" q8_0 --precision all \
    --case long-sums

variant "one buffer for scales" "$mat_vec,mat_vec.scale_cache=1" "$both_mat_vecs" q2_K,q3_K
variant "two buffers for scales" "$mat_vec,mat_vec.scale_cache=2" "$both_mat_vecs" q2_K,q3_K
ok "the number of buffers reaches the kernel" changed mat_vec

variant "warp tiles of 32 rows, two along m" \
    "$mat_vec,mat_vec.own_m=32,mat_vec.tile_m=64,mat_vec.threads=128" "$both_mat_vecs" f16,q5_K
tier "sixteen warps along k" mat_vec.limit=64,mat_vec.tile_n=1,mat_vec.threads=512 \
    "mat_vec (f16)" q8_0 --precision fast --case long-rows

# A look-up table, and grids with narrow and with wide entries.
books=iq4_xs,iq3_s,iq2_xxs
variant "codebooks in global memory" "$mat_vec,mat_vec.codebook_copies=0" "$both_mat_vecs" "$books"
variant "a codebook copied in runs" "$mat_vec,mat_vec.codebook_copies=16" "$both_mat_vecs" "$books"
ok "the copies reach the mat-vec kernel" changed mat_vec
variant "mul_mat with a codebook in global memory" "$simt,simt.codebook_copies=0" "$both_simts" iq4_xs
variant "mul_mat with four copies" "$simt,simt.codebook_copies=4" "$both_simts" iq4_xs
ok "the copies reach the mul_mat kernel" changed simt

large=mat_vec.limit=0,simt.own_m=8,simt.own_n=8,simt.tile_m=128,simt.tile_n=32,simt.warp_m=8
variant "8 by 8 sums in a thread" "$large" "$both_simts" q5_K
variant "one unit at a time" "$simt,simt.stage_units=1" "simt (f16)" q6_K --precision fast

square=mat_vec.limit=0,simt.tile_n=64
variant "patches 2 threads high" "$square,simt.warp_m=2" "$both_simts" q6_K
variant "patches 16 threads high" "$square,simt.warp_m=16" "$both_simts" q6_K
ok "the height reaches the kernel" changed simt
tier "k in three splits" "$simt,simt.splits=3" "$both_simts,join_splits,route" q4_K \
    --case "$value_cases,basic"
done_testing
