// The epilogue of a fused product in simt/mat_vec.comp. Its operands are loaded while the first
// weights are under way, and wait in shared memory.
#include "mul_mat/fused/elements.glsl"
#include "mul_mat/fused/paired_tile.glsl"

shared vec4 pair_operands[IS_FUSED ? TILE_N * TILE_PAIRS : 1];
shared uint64_t result_addresses[IS_FUSED ? TILE_N : 1];
shared float router_weights[TERM_COUNT];

#define EACH_PAIR(i) \
    [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TILE_N * TILE_PAIRS; i += THREADS)

void begin_epilogue(uint first_token, uint first_row)
{
    EACH_PAIR(i) {
        const uint token = first_token + i / TILE_PAIRS, pair = first_row / 2 + i % TILE_PAIRS;
        const uint64_t result = result_address(token);
        pair_operands[i] = load_operands(token, pair);
        if (i % TILE_PAIRS == 0)
            result_addresses[i / TILE_PAIRS] = result;
    }
    if (gl_LocalInvocationID.x < TERMS)
        router_weights[gl_LocalInvocationID.x] = router_weight(first_token, gl_LocalInvocationID.x);
}

// Once all warps have stored their sums.
void finish_epilogue(uint first_row)
{
    EACH_PAIR(i) {
        const uint n = i / TILE_PAIRS, pair = i % TILE_PAIRS;
        const uint first = first_row_of_pair(pair);
        precise vec2 sums = vec2(0);
        EACH(term, TERM_COUNT) {
            precise vec2 of_term = vec2(0);
            EACH(part, TERM_WARPS) {
                const uint t = part * TERM_COUNT + term;
                of_term += vec2(load_sum(t, n, first), load_sum(t, n, first + RUN));
            }
            sums = add_term(sums, TERMS == 0 ? 1 : router_weights[term], of_term);
        }
        if (NORM != NORM_NONE)
            sums *= norm_factor_of(n);
        finish_pair(result_addresses[n], first_row / 2 + pair, sums, pair_operands[i]);
    }
}
