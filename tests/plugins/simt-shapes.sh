#!/usr/bin/env bash
# vulkan-generic-simt as its table sets it up: shapes, batches, plain tensors, experts and lists.
# shellcheck source=tests/plugins/lavapipe.sh
source "${top_srcdir:?}/tests/plugins/lavapipe.sh"
plugin=vulkan-generic-simt

# At precision fast, quantized types are multiplied in halves. Vectors times floats stay in f32.
floats="mat_vec (f32),simt (f32)"
halves="mat_vec (f16),simt (f16)"

cases "rows and tails" "$floats,$halves" f32,f16,q8_0,iq4_nl,q4_K fast rows,shapes/tails
cases "tiles of each width, their edges, and long rows" "$floats,$halves" f16,q8_0 fast,exact \
    random,tile-edges,long-rows
cases "batches and broadcast" "$floats,$halves" f16,q8_0 fast \
    batches,broadcast,grouped-broadcast,shapes/strides,permuted
cases "offsets and f16 activations" "$floats,$halves" f16,q8_0 fast \
    'offsets,shapes/f16-*,values/f16-*,short-sum-overflow'
cases "large operands" "$halves,join_splits" q8_0 fast many-vectors,large,one-row,many-batches
cases "plain tensors" "$floats" f32,bf16,f16 default 'plain*'
cases "experts" "$floats,$halves,route" f16,q8_0,q4_K fast basic,one-token
cases "routing to experts" "$halves,route" q8_0 fast,exact 'experts,experts-*'
cases "lists, and exact bits" "$floats,$halves" f16,q8_0 fast,exact lists
cases "pieces, slices and transfers" "$halves,route" q8_0 fast \
    'pieces,pieces-of-experts,slices*,transfers'
cases "random ops" "" q8_0 fast any-op
done_testing
