#!/usr/bin/env bash
# The node kernels on other subgroup sizes, with features hidden and limits lowered, and on mixed
# types.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

# Only these ops reduce, and so depend on subgroups.
reductions=(--strict --op "rms_norm,layer_norm,softmax" --type f32
    --case "random,tails,long-rows,nan,rows-are-independent")
# Each of these cases has several pipelines, so they are few.
others=(--strict --type f32 --case "router/normalize,router/ascending,gated_delta_net/random")

# At 1024 bits lavapipe reports subgroups of 32 but runs them with 16 lanes: that size needs a GPU.
for size in 4 16; do
    LP_NATIVE_VECTOR_WIDTH=$((32 * size)) ok "subgroups of $size" \
        conforms norm,softmax "${reductions[@]}"
    ok "lavapipe took that width" says "^# qmat .* $((32 * size)) bits"
    LP_NATIVE_VECTOR_WIDTH=$((32 * size)) ok "routers and recurrences in subgroups of $size" \
        conforms router,recurrence "${others[@]}"
done
ok "no choice of subgroup size, and so no shuffles" \
    conforms norm,softmax "${reductions[@]}" --settings vulkan.subgroup_size_control=0

ops=(copy get_rows set_rows add mul scale activation glu rms_norm layer_norm rope softmax)
lowest=vulkan.fp16=0,vulkan.int8=0,vulkan.integer_dot=0,vulkan.subgroup_size_control=0
lowest+=,vulkan.shared_bytes=16384,vulkan.max_threads=128,vulkan.max_groups=64
ok "no features, and all limits at their lowest" \
    conforms copy,quantize,transpose,elementwise,norm,rope,softmax --strict \
    --op "$(IFS=, && echo "${ops[*]}")" --type f32,q8_0 --settings "$lowest" \
    --case "random,long-rows,many-*,workgroups*,transposed-*,to-type"
ok "routers and recurrences likewise" conforms router,recurrence "${others[@]}" --settings "$lowest"

# 64^3 workgroups hold 2^20 rows. The benchmark compares its result with the reference.
ok "more rows than one dispatch can hold" validated 0 qmat bench --device vulkan --plugin $plugin \
    --op rms_norm --k 2 --n 1048601 --warmup 0 \
    --settings vulkan.max_threads=128,vulkan.max_groups=64

ok "random views of all types agree with the cpu plugin" views 30 all "${ops[@]}"
done_testing
