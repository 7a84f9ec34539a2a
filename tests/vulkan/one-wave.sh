#!/usr/bin/env bash
# mat_vec with one workgroup for each SM, of any number of warps.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt
integers=mat_vec.limit=64,mat_vec.tile_n=1,mat_vec.arithmetic=2
one_wave=mat_vec.resident_warps=10,vulkan.compute_units=5

outliers() {
    tier "$1" "$integers,$2" "mat_vec (int16)" q4_K --precision default --case long-outlier-rows --thorough
}

# was_one_wave WARPS: about the latest command.
was_one_wave() {
    ok "that was one wave" says "mat_vec fits one wave, with $1 warps"
}

outliers "outliers, in small workgroups" vulkan.compute_units=5
outliers "outliers, with five warps along k" "$one_wave"
was_one_wave "[0-9]+ x 5"
ok "the wave reaches the kernel" changed mat_vec
tier "hard values, and a codebook" "$integers,$one_wave" "mat_vec (int16)" iq4_xs --precision default
was_one_wave ".*"
fuses "norms and gates, with one warp along k" "$no_nodes" q8_0 gate-up,long-rows,norm-magnitudes,norm-outlier \
    "$integers,mat_vec.resident_warps=6,vulkan.compute_units=2"
was_one_wave "[0-9]+ x 1"
fuses "rope, and merged outputs that end in partial tiles" "$no_nodes" q8_0 whole-tiles,neox \
    "$integers,mat_vec.resident_warps=5,vulkan.compute_units=16"
was_one_wave ".*"
fuses "a tail that is sliced over four warps" "$no_nodes" iq4_nl long-rows \
    "$integers,mat_vec.resident_warps=20,vulkan.compute_units=2" --thorough
ok "that had a tail" says "slices its last 3 warp tiles"
tier "a tail behind two warps along k, with hard values" "$integers,mat_vec.resident_warps=16,vulkan.compute_units=1" \
    "mat_vec (int16)" iq4_xs --precision default
ok "that had a tail" says "slices its last"
tall=mat_vec.wave_panels=3,mat_vec.resident_warps=8
fuses "warp tiles of three panels, where those of one do not fit" "$no_nodes" q8_0 gate-up \
    "$integers,$tall,vulkan.compute_units=1"
ok "that was one wave of them" says "one wave, with 4 x 1 warps .* of 48 rows"
fuses "the same as whole workgroup tiles, across bands" "$no_nodes" q8_0 neox,residual \
    "$integers,$tall,vulkan.compute_units=20"
ok "that was one wave of them" says "one wave, with 1 x 2 warps .* of 48 rows"
tier "and in a plain product" "$integers,$tall,vulkan.compute_units=3" "mat_vec (int16)" iq4_xs \
    --precision default --case random
ok "that was one wave of them" says "one wave, .* of 48 rows"
fused=fused_experts fuses "experts" "$no_nodes" q8_0 random,long-rows,odd-sizes \
    mat_vec.resident_warps=14,vulkan.compute_units=16
was_one_wave ".*"
done_testing
