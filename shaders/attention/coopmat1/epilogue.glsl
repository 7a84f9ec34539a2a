// Stores the accumulators. In a chunk of 64 channels, a lane holds 16 consecutive ones of each of
// its rows: see operands.glsl.

const uint MERGE_STRIDE = 64 / 4 + 1; // avoids bank conflicts
shared vec4 merge_sums[STAGED ? 1 : WARPS_KV * TILE_Q * MERGE_STRIDE];
shared vec2 merge_totals[STAGED ? 1 : WARPS_KV * TILE_Q];

vec4 chunk_sums[ROWS][4];

void read_chunk(uint chunk)
{
    EACH(m, MMAS_Q) EACH(e, 8) {
        read_accumulator(acc[8 * chunk + e][m]);
        EACH(line, A_LINES) if (m * A_LINES + line < ROWS) EACH(column, 2)
            chunk_sums[(m * A_LINES + line) % ROWS][2 * column + e / 4][e % 4] =
                c_pairs[line][column];
    }
}

Output begin_scaled_output(uint row, float base, float sum, bool leader)
{
    Output to = begin_output(row, base, sum, leader);
    to.factor *= power_of_2(exponents[VALUES]);
    return to;
}

void store_from_registers()
{
    Output to[ROWS];
    EACH(row, ROWS) if (row_exists(row_in_tile(row)))
        to[row] = begin_scaled_output(row_in_tile(row), bases[row], sums[row], lane % 4 == 0);
    EACH(chunk, V_CHUNKS) {
        read_chunk(chunk);
        EACH(row, ROWS) if (row_exists(row_in_tile(row))) EACH(i, 4)
            store_output(to[row], 64 * chunk + lane % 4 * 16 + 4 * i, chunk_sums[row][i]);
    }
}

// Four channels of one row, from all warps.
void merge_and_store(uint row, uint chunk, uint quad)
{
    float base = LOWEST, sum = 0;
    EACH(w, WARPS_KV) base = max(base, merge_totals[w * TILE_Q + row].x);
    vec4 merged = vec4(0);
    EACH(w, WARPS_KV) {
        const vec2 totals = merge_totals[w * TILE_Q + row];
        const float weight = exp2(totals.x - base);
        sum = fma(totals.y, weight, sum);
        merged = fma(merge_sums[(w * TILE_Q + row) * MERGE_STRIDE + quad], vec4(weight), merged);
    }
    store_output(begin_scaled_output(row, base, sum, chunk == 0 && quad == 0),
                 64 * chunk + 4 * quad, merged);
}

void merge_warps()
{
    EACH(chunk, V_CHUNKS) {
        read_chunk(chunk);
        if (chunk > 0)
            barrier();
        EACH(row, ROWS) if (row_in_tile(row) < TILE_Q) {
            const uint at = warp * TILE_Q + row_in_tile(row);
            EACH(i, 4) merge_sums[at * MERGE_STRIDE + lane % 4 * 4 + i] = chunk_sums[row][i];
            if (chunk == 0 && lane % 4 == 0)
                merge_totals[at] = vec2(bases[row], sums[row]);
        }
        barrier();
        [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < 16 * TILE_Q; i += THREADS)
            if (row_exists(i / 16))
                merge_and_store(i / 16, chunk, i % 16);
    }
}

void epilogue()
{
    EACH(row, ROWS) EACH(bit, 2) sums[row] += subgroupShuffleXor(sums[row], 1 << bit);
    if (STAGED)
        store_from_registers();
    else
        merge_warps();
}
