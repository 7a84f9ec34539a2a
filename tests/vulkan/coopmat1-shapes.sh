#!/usr/bin/env bash
# The subgroup-scope tensor-core kernel on other shapes, and with other tiles.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
use_coopmat1

cases "rows, tails, offsets and f16 activations" mma q8_0 default \
    'rows,shapes/tails,tile-edges,long-rows,offsets,shapes/f16-*,values/f16-*,short-sum-overflow'
cases "tails of floats" mma f16 default shapes/tails
cases "batches and broadcast" mma q8_0 default \
    batches,broadcast,grouped-broadcast,shapes/strides,permuted
cases "experts" mma,route q8_0 default \
    'basic,one-token,*-x,experts/tails,experts/strides,*-range,all-to-one,most-experts,experts-*'
cases "lists" mma q8_0 default dependent-ops,independent-ops

# The plugin's own plan has subgroups of 8 rows by 8 vectors, none along n, and mma.ahead=0.
variant "subgroups along n" mma.tile_n=16,mma.codebook_copies=0 mma iq2_xxs
variant "the same, loading a step ahead" mma.tile_n=16,mma.codebook_copies=0,mma.ahead=1 mma iq2_xxs
ok "the distance reaches the kernel" changed mma
tier "32 rows for a subgroup" mma.own_m=32,mma.tile_m=32,mma.codebook_copies=4 mma iq4_xs
tier "experts' narrow tiles, and two matrices in a round" mma.own_n=16,mma.tile_n=16 mma,route \
    q8_0 --precision default --case experts/basic
tier "a narrow loop of two matrices" mma.own_n=24,mma.tile_n=24,mma.narrow_n=16 mma,route \
    q8_0 --precision default --case uneven-tiles
variant "half a step of floats at a time" mma.quarters=2 mma f32 --case decode,shapes/tails
variant "a quarter of one" mma.quarters=1 mma f16 --case decode,shapes/tails
tier "k in three splits" mma.splits=3 mma,join_splits q5_K
done_testing
