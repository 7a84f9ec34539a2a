#!/usr/bin/env bash
# opencl-adreno under Oclgrind, which checks bounds, races, barriers and every call. It interprets
# kernels, so the shapes are small: their ends are where the bounds are. It takes no second thread,
# which the known-answer check would start.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

export OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1 OCLGRIND_MAX_ERRORS=3 OCLGRIND_NUM_THREADS=1

use_driver QMAT_TEST_OCLGRIND
tier "mat-vec" adreno.mat_vec.ahead=1 "mat_vec (tq1_0" bf16,q4_K,iq4_nl,tq1_0 default one-token
tier "the tiled kernel" "$tiled,adreno.tiled.tile_n=4" "mul_mat_tiled;route" tq1_0 default \
    one-token
tier "the image kernel" "$image,adreno.image.own_n=2" "mul_mat_image;to_image" iq2_xs default \
    one-token
tier "rows that end within a quad" "" "mat_vec (;mul_mat_tiled" f16 default plain-tails
tier "the same through images, with experts" "$image" "route;mul_mat_image" f16 default experts/tails
tier "ids out of range" "" "route;mat_vec (" q8_0 default none-in-range

node_tier "nodes" "" "copy;binary;activation;norm;reduce;rope;softmax;router" "$small_nodes" \
    --type f32 --case odd-strides,in-place-strided,out-of-range,offset-in-place,nan-and-bias
node_tier "blocks, and indices out of range" "" quantize copy,get_rows,set_rows --type q8_0 \
    --case 'reshape-*-blocks,out-of-range-i64'
node_tier "attention" "" "attention (64" attention --type f16 --precision default \
    --case past-the-mask,all-masked-with-sinks
node_tier "fused products" "$mat_vec" "fused_mat_vec" fused_mul_mat --type f16 --precision default \
    --case odd-k

# spoilt DEFINITION TEXT: with a built-in function replaced, Oclgrind says so.
spoilt() {
    ! OCLGRIND_BUILD_OPTIONS=-D$1 conforms "" --settings core.known_answers=0 --type q8_0 \
        --precision default --case one-token >/dev/null && says "$2" Kernel:
}

point "a missing barrier would be seen" spoilt 'barrier=(void)' "data race"
point "so would a write out of bounds" spoilt get_local_id=get_global_id "Invalid write"
done_testing
