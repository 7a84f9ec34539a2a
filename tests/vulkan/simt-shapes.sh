#!/usr/bin/env bash
# vulkan-generic-simt as its table sets it up: shapes, batches, plain tensors, experts and lists.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

# At precision fast, all is multiplied in halves but a few vectors times floats.
floats="mat_vec (f32),simt (f16)"
halves="mat_vec (f16),simt (f16)"
plain="mat_vec (f32),simt (f32)"

cases "experts" "$halves,route" f16,q8_0 fast basic,one-token
cases "lists, and exact bits" "mat_vec (f32),$halves" q8_0 fast,exact lists
cases "pieces, slices and transfers" "$halves,route" q8_0 fast \
    'pieces,pieces-of-experts,slices*,transfers'
cases "random ops" "" q8_0 fast any-op
if brief; then
    done_testing
    exit
fi

cases "rows and tails, after the known answer" "$floats,$halves" f16,q8_0,q4_K fast \
    rows,shapes/tails --settings core.known_answers=1
cases "tiles of each width, their edges, and long rows" "$floats,$halves" f16,q8_0 fast \
    random,tile-edges,long-rows
cases "long rows, exactly" "mat_vec (f32)" q8_0 exact long-rows
cases "batches and broadcast" "$floats,$halves" f16,q8_0 fast \
    batches,broadcast,grouped-broadcast,shapes/strides,permuted
cases "offsets and f16 activations" "$floats,$halves" f16,q8_0 fast \
    'offsets,shapes/f16-*,values/f16-*,short-sum-overflow'
cases "large operands" "$halves,join_splits" q8_0 fast many-vectors,large,one-row,many-batches
cases "plain tensors" "$plain" f16 default 'plain*'
cases "plain tensors of the other floats" "$plain" f32,bf16 default plain-tails,plain-magnitudes
cases "routing to experts" "$halves,route" q8_0 fast 'experts,experts-*'
done_testing
