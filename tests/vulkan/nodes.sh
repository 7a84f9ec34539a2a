#!/usr/bin/env bash
# Every node but attention, in vulkan-generic-simt alone. No case may be declined.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

narrowing=()
! brief || narrowing=(--case "random,tails,odd-strides")
! thorough || narrowing=(--thorough)

ok "copy" conforms copy,transpose --strict --op copy "${narrowing[@]/tails/tails,reshape,transposed-*}"
ok "get_rows and set_rows" conforms copy --strict --op get_rows,set_rows "${narrowing[@]}"
ok "the elementwise ops" conforms elementwise --strict --op add,sub,mul,div,scale,activation,glu \
    "${narrowing[@]}"
ok "the norms" conforms norm --strict --op rms_norm,layer_norm,l2_norm "${narrowing[@]}"
ok "rope" conforms rope,norm_rope --strict --op rope,norm_rope "${narrowing[@]}"
ok "softmax" conforms softmax --strict --op softmax "${narrowing[@]}"
ok "the ops of experts" conforms add_id,reduce,router,weighted_sum --strict \
    --op add_id,reduce,top_k,router,weighted_sum "${narrowing[@]}"
ok "the ops of hybrids" conforms ssm_conv,recurrence --strict --op ssm_conv,ssm_scan,gated_delta_net \
    "${narrowing[@]}"
ok "random views agree with the cpu plugin" views 25 f32 copy set_rows mul rms_norm rope
done_testing
