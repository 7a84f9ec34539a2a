#!/usr/bin/env bash
# opencl-adreno on PoCL: shapes, batches, plain tensors, experts, lists and limits.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

batches=batches,broadcast,grouped-broadcast,permuted
experts=basic,shared-x,own-x,repeated-x,out-of-range,none-in-range,all-to-one,most-experts

use_driver QMAT_TEST_POCL
point "as it comes, with the known answer" conforms "mat_vec (q8_0;mul_mat_tiled (q8_0;route" \
    --type q8_0 --precision default,exact \
    --case "rows,shapes/tails,tile-edges,many-batches,$batches,$experts,lists,transfers"
tier "offsets and strides" "$mat_vec" unaligned q8_0 default offsets,shapes/strides
tier "f16 activations" "$tiled" unaligned q8_0 default f16-offsets
tier "plain tensors" "$tiled" "mul_mat_tiled (f16 from tensor)" f16 default \
    plain,plain-view,plain-broadcast,plain-attention
tier "batches and experts through images" "$image" "mul_mat_image;!mat_vec (" q8_0 default \
    "rows,tile-edges,$batches,$experts,experts-magnitudes,experts-not-finite"
tier "lowered limits" "" mul_mat_tiled q8_0 default 'pieces*,workgroups*,slices*'
tier "weights and activations beyond images of 1 MiB" "$image,opencl.max_image_bytes=1048576" \
    "mul_mat_image (q8_0 from buffer);mul_mat_image (q8_0 from image);mul_mat_tiled" q8_0 default \
    large,one-row
tier "64-bit indices, and several vectors in mat-vec" \
    "$mat_vec,adreno.wide=1,adreno.mat_vec.tile_n=2,adreno.mat_vec.ahead=1" wide q8_0 default \
    grouped-broadcast
done_testing
