#!/usr/bin/env bash
# The SIMT attention kernel, in vulkan-generic-simt alone. No case may be declined.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

# At precision exact the bound is tightest, and all batch sizes share a pipeline.
# attention-tiers.sh has the other head sizes and ratios, which need one each.
list=random,kv-tails,cap-sinks-and-alibi,sequences,offset-of-one
brief || list+=",head-80,no-mask,mask-of-each-head,*masked*,last-key-only,past-the-mask,stale-rows"
brief || list+=",quantized-streams,sums-in-f32,scores-*,*-queries,nan-*,rows-are-independent"
narrowing=(--precision exact --case "$list")
! brief || narrowing+=(--type f16)
! thorough || narrowing=(--thorough)
ok "types, masks and hard values" conforms attention_simt --strict --op attention "${narrowing[@]}"
ok "smaller tiles, and splits" conforms attention_simt,attention_reduce --strict --op attention \
    --precision default --type f16 --case "long-cache,masked-query,all-masked,sinks,sliding-mask"
ok "a setting that does not fit is refused" exits_with 1 qmat check --device vulkan \
    --plugin $plugin --strict --op attention --type f16 --case random --precision default \
    --settings attention_simt.tile_q=6
ok "with the rule that it breaks" says "tile_q % thread_q == 0"
done_testing
