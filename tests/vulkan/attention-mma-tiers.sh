#!/usr/bin/env bash
# Both mainloops of the tensor-core attention kernel on other types, heads and masks.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
use_coopmat1

for loop in direct staged; do
    name=${loop}_tiles
    tiles=${!name}
    attends_on_mma "$loop: quantized rows" stale-rows q8_0,q4_0 "$tiles"
    attends_on_mma "$loop: a cache beyond the range of halves" wide-range bf16 "$tiles"
    attends_on_mma "$loop: keys and values of two types" f16-values q8_0 "$tiles"
    attends_on_mma "$loop: a head of 80" head-80 f16 "$tiles"
    attends_on_mma "$loop: the softmax's options" cap-sinks-and-alibi f16 "$tiles"
    attends_on_mma "$loop: several windows of the mask" very-long-cache f16 \
        "$tiles,attention.splits=1"
done
attends_on_mma "blocks of two MMAs, and 16 rows in a warp" head-32 f16 \
    attention_mma.warps=2,attention_mma.tile_q=32,attention_mma.warp_q=16,attention_mma.block_kv=16
done_testing
