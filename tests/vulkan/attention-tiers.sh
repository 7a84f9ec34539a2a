#!/usr/bin/env bash
# The SIMT attention kernel on other subgroup sizes, with features hidden and limits lowered, and
# with other tiles.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

# attends NAME CASES [SETTINGS]
attends() {
    ok "$1" conforms attention_simt,attention_reduce --strict --op attention --precision default \
        --case "$2" --settings "core.known_answers=0,${3-}"
}
few=long-cache,head-80,scattered-mask,sinks

attends "every case at precision default" '*'
ok "and at exact" conforms attention_simt --strict --op attention --precision exact
for size in 4 16; do
    LP_NATIVE_VECTOR_WIDTH=$((32 * size)) attends "subgroups of $size" $few
    ok "lavapipe took that width" says "^# qmat .* $((32 * size)) bits"
done

lowest=vulkan.fp16=0,vulkan.int8=0,vulkan.integer_dot=0,vulkan.subgroup_size_control=0
lowest+=,vulkan.shared_bytes=16384,vulkan.max_threads=128,vulkan.max_groups=64
attends "no features, and all limits at their lowest" "$few,head-256,many-rows" $lowest

attends "64 threads, in 7 splits" $few attention_simt.threads=64,attention.splits=7
attends "16 rows, 8 of them in a thread" $few attention_simt.tile_q=16,attention_simt.thread_q=8
ok "the tile reaches the kernel" changed attention_simt
attends "more splits than the reduction has in flight" very-long-cache attention.splits=255
done_testing
