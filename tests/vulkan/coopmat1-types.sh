#!/usr/bin/env bash
# The subgroup-scope tensor-core kernel on every kind of record, through the plugin in coopmat1.c.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
use_coopmat1

# Each plane width, offset, kind of scale, table and float. Lavapipe takes 6 s to compile one.
types=f32,bf16,q4_1,q8_0,q2_K,q6_K,nvfp4,iq1_m,iq3_xxs,tq1_0
! brief || types=q4_K
tier "types decode and keep the contract: $types" "" mma "$types" --precision default
ok "matrices are filled through shared memory" says "filled through shared memory"
done_testing
