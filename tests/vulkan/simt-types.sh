#!/usr/bin/env bash
# vulkan-generic-simt on every type, at every precision.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

# One tile for every n and precision. simt-shapes.sh has the others.
tiles=mat_vec.threads=128,mat_vec.tile_m=16,mat_vec.tile_n=1,simt.tile_n=16
! thorough || tiles=""
packing=round-trip,on-device,neighbours,memory

if brief; then
    tier "every type packs" "$tiles" "" all --precision default --case "$packing"
else
    tier "every type packs, decodes and keeps the contract" "$tiles" \
        "mat_vec (f16),mat_vec (f32),simt (f16),simt (f32)" all --case "$packing,$value_cases"
    # When thorough, the point above has run every precision.
    thorough || tier "every type is exact" "$tiles" "mat_vec (f32),no simt (f32)" all \
        --precision exact --case decode,tiny
fi
done_testing
