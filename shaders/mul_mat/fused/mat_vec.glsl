// The epilogue of a fused product in simt/mat_vec.comp.
//
// A workgroup must have both sums of a pair. So its tile takes the rows in another order:
// PAIR_RUN first rows of pairs, then their second rows, and so on. With a gate, the second rows are
// those of the other matrix, and there are twice as many rows in all. The mainloop knows nothing of
// this, since each lane has its own address for its two rows. With PAIR_RUN 1 the order is the usual.
//
// The other operands are loaded while the first weights are under way, and wait in shared memory.
#include "mul_mat/fused/elements.glsl"
#include "mul_mat/fused/pairs.glsl"

const uint RUN = AT_LEAST_1(PAIR_RUN), TILE_PAIRS = AT_LEAST_1(TILE_M / 2);
shared vec4 pair_operands[IS_FUSED ? TILE_N * TILE_PAIRS : 1];
shared uint64_t result_addresses[IS_FUSED ? TILE_N : 1];

// Over all tiles.
uint tile_row_count() { return HAS_GATE ? 2 * RUN * CEIL_DIV(args.m, RUN) : args.m; }

// For the even `tile_row` and the next.
Rows paired_rows(uint tile_row)
{
    const bool second = tile_row / RUN % 2 == 1;
    const uvec2 both = rows_of_pair(tile_row / (2 * RUN) * RUN + tile_row % RUN);
    const uint row = second ? both.y : both.x;
    return rows_at(HAS_GATE && second ? args.ARG_GATE : args.w, row - row % PANEL_ROWS,
                   row % PANEL_ROWS);
}

#define EACH_PAIR(i) \
    [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TILE_N * TILE_PAIRS; i += THREADS)

void begin_epilogue(uint first_token, uint first_row)
{
    EACH_PAIR(i) {
        const uint token = first_token + i / TILE_PAIRS, pair = first_row / 2 + i % TILE_PAIRS;
        const uint64_t result = result_address(token);
        vec4 operands = load_addends(token, pair);
        if (HAS_ROPE)
            operands.zw = load_rotation(token, pair);
        pair_operands[i] = operands;
        if (i % TILE_PAIRS == 0)
            result_addresses[i / TILE_PAIRS] = result;
    }
}

// Once `reduction` holds the sums of all warps.
void finish_epilogue(uint first_row)
{
    EACH_PAIR(i) {
        const uint n = i / TILE_PAIRS, pair = i % TILE_PAIRS;
        const uint first = pair / RUN * 2 * RUN + pair % RUN;
        precise vec2 sums = vec2(0);
        EACH(t, WARPS_K) sums += vec2(reduction[t][n][first], reduction[t][n][first + RUN]);
        finish_pair(result_addresses[n], first_row / 2 + pair, sums, pair_operands[i]);
    }
}
