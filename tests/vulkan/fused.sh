#!/usr/bin/env bash
# Fused products, in vulkan-generic-simt alone. fused-tiers.sh has the other steps and kernels.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

fuses "gate, up, residual and merged outputs need no nodes" "mat_vec (f32),simt (f32),epilogue,$no_nodes" q8_0 \
    gate-up,residual,whole-tiles
brief || ok "Q, K and V, after the known answer, and as separate ops" \
    conforms "epilogue,rope" --strict --op fused_mul_mat --type q8_0 --precision default --case qkv
done_testing
