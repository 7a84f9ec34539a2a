#!/usr/bin/env bash
# opencl-adreno on PoCL: every type in mat-vec, and hard values in the other kernels.
# shellcheck source=tests/opencl/drivers.sh
source "${top_srcdir:?}/tests/opencl/drivers.sh"

values=decode,random,sum-overflow,hidden-overflow,'outlier*',block-sum,tiny,magnitudes
values+=,mixed-magnitudes,huge-weights,tiny-weights,one-sided,not-finite

use_driver QMAT_TEST_POCL
tier "every type decodes, and is exact" "" "mat_vec (tq1_0" all exact \
    decode,tiny,huge-weights,tiny-weights
# This kernel reads a record in quads, which may straddle its words.
tier "the tiled kernel" "$tiled" "mul_mat_tiled;!mat_vec (" q6_K,iq1_m default \
    "$values"

use_driver QMAT_TEST_POCL_SUBGROUPS
tier "the image kernel, with subgroups" "$image" \
    "to_image (subgroups);mul_mat_image (q4_K from image);!mat_vec (" f16,q4_K default "$values"
tier "the same without them" "$image,opencl.subgroups=0" "to_image (local memory)" q4_K default \
    magnitudes,mixed-magnitudes,not-finite
done_testing
