#version 460
// TILE_M rows times TILE_N vectors, for few vectors, in one pass that also converts them.
//
// A team of 32 threads takes OWN_M rows, one tile of each panel at a step. Teams that share rows
// take the steps of k in turn, and meet in shared memory at the end, in a fixed order. Loads run a
// step ahead, unless AHEAD is 0 because no team has a second step. In each step the team converts
// its 128 activations, four to a thread, and passes them round through shared memory.
//
// SCALE_CACHE: with 1 or 2, only one thread in four loads and converts the d and dmin that a tile's
// row shares, and passes them round too, through one buffer or two. With 0 each loads its own.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/vectors.glsl"
#include "mul_mat/simt/arithmetic.glsl"

const uint PANELS = AT_LEAST_1(OWN_M / PANEL_ROWS);
const uint TEAMS = AT_LEAST_1(THREADS / 32);
const uint TEAMS_M = AT_LEAST_1(TILE_M / OWN_M);
const uint TEAMS_K = AT_LEAST_1(TEAMS / TEAMS_M);
const uint HELD = (AHEAD + 1) * PANELS; // the first PANELS are being multiplied
#include "mul_mat/simt/weight_words.glsl"

// A second buffer saves the wait before the first is overwritten, where waiting costs anything.
const bool TEAM_IN_SUBGROUP = SUBGROUP >= 32;
const uint BUFFERS = SCALE_CACHE != 0 ? SCALE_CACHE : TEAM_IN_SUBGROUP ? 1 : 2;
const uint UNIT_VECTORS = UNIT_WORDS / 4 + 1; // the last, for factors, also spreads units over banks
shared uvec4 activations[BUFFERS][TEAMS][TILE_N][4][UNIT_VECTORS];
shared vec4 scale_cache[AT_LEAST_1(SCALE_CACHE * TEAMS * PANELS * 8)];
shared float team_sums[TEAMS_K][TILE_N][TILE_M];

uint team, lane;
uint64_t x[TILE_N];
Rows rows[PANELS];
uvec4 quads[TILE_N];
float sums[PANELS][2][TILE_N];

void wait_for_team()
{
    if (TEAM_IN_SUBGROUP)
        subgroupBarrier();
    else
        barrier();
}

void fetch(uint step)
{
    EACH(n, TILE_N) quads[n] = load_quad(x[n], 32 * step + lane);
    EACH(p, PANELS) fetch_record(AHEAD * PANELS + p, rows[p], step, lane % 4, SCALE_CACHE == 0 || lane % 4 == 0);
}

uint cache_index(uint side, uint panel) { return ((side * TEAMS + team) * PANELS + panel) * 8 + lane / 4; }

// Past the end of k, activations must count as zero. Where there are factors, k ends with a group,
// so it is enough to clear the scale.
EncodedQuad encode_own_quad(uvec4 bits, uint quad)
{
    if (!HAS_FACTORS)
        return encode_quad(read_quad(bits, quad));
    EncodedQuad encoded = encode_quad(quad_values(bits));
    if (quad >= args.k / 4)
        encoded.factors.x = 0;
    return encoded;
}

void pass_round(uint step, uint side)
{
    EACH(n, TILE_N) {
        const EncodedQuad quad = encode_own_quad(quads[n], 32 * step + lane);
        const uint first = lane % 8 * QUAD_WORDS;
        EACH(i, QUAD_WORDS) activations[side][team][n][lane / 8][first / 4][first % 4 + i] = quad.words[i];
        if (HAS_FACTORS && lane % 4 == 0)
            EACH(i, 2) activations[side][team][n][lane / 8][UNIT_VECTORS - 1][lane / 4 % 2 * 2 + i] = quad.factors[i];
    }
    if (SCALE_CACHE != 0 && lane % 4 == 0)
        EACH(p, PANELS) scale_cache[cache_index(side, p)] = vec4(block_halves(p, 0), block_halves(p, 1));
}

vec2 halves_of(uint side, uint panel, uint row)
{
    if (SCALE_CACHE == 0)
        return block_halves(panel, row);
    const vec4 both = scale_cache[cache_index(side, panel)];
    return row == 0 ? both.xy : both.zw;
}

void multiply_group(uint side, uint which)
{
    Group group[PANELS][2];
    uvec2 x_factors[TILE_N];
    Partial partial[PANELS][2][TILE_N];
    EACH(n, TILE_N) {
        const uvec4 both = activations[side][team][n][lane % 4][UNIT_VECTORS - 1];
        x_factors[n] = which == 0 ? both.xy : both.zw;
    }
    EACH(p, PANELS) EACH(row, 2) {
        group[p][row] = word_group(p, row, which, halves_of(side, p, row));
        EACH(n, TILE_N) partial[p][row][n] = empty_partial(x_factors[n]);
    }
    EACH(v, GROUP_WORDS / 4) {
        const uint first = which * GROUP_WORDS + 4 * v;
        uvec4 words[TILE_N];
        EACH(n, TILE_N) words[n] = activations[side][team][n][lane % 4][first / 4];
        EACH(p, PANELS) EACH(row, 2) {
            const uvec4 w = weight_words(p, row, first / 4, group[p][row]);
            EACH(i, 4) EACH(n, TILE_N) partial[p][row][n] = multiply_add(w[i], words[n][i], i, partial[p][row][n]);
        }
    }
    EACH(p, PANELS) EACH(row, 2) EACH(n, TILE_N)
        sums[p][row][n] = flush(partial[p][row][n], vec2(group[p][row].scale, group[p][row].offset),
                                x_factors[n], sums[p][row][n]);
}

void multiply_step(uint step, uint side)
{
    if (BUFFERS == 1)
        wait_for_team();
    pass_round(step, side);
    if (AHEAD != 0)
        fetch(step + TEAMS_K);
    wait_for_team();
    EACH(which, 2) multiply_group(side, which);
}

void store_sums(uint batch, uint first_column, uint first_row)
{
    EACH(p, PANELS) EACH(row, 2) EACH(n, TILE_N) {
        precise float sum = sums[p][row][n];
        sum += subgroupShuffleXor(sum, 1);
        sum += subgroupShuffleXor(sum, 2);
        if (lane % 4 == 0)
            team_sums[team / TEAMS_M][n][team % TEAMS_M * OWN_M + p * PANEL_ROWS + lane / 2 + row] = sum;
    }
    barrier();
    [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TILE_M * TILE_N; i += THREADS) {
        const uint row = first_row + i % TILE_M;
        const uint column = first_column + i / TILE_M;
        precise float sum = 0;
        EACH(t, TEAMS_K) sum += team_sums[t][i / TILE_M][i % TILE_M];
        if (row < args.m && column < args.n)
            OutFloats(y_address(batch, column)).at[row] = lacks_matrix(batch) ? 0 : sum;
    }
}

void main()
{
    const uint row_group = args.tiles == 1 ? workgroup() : workgroup() / args.tiles;
    const uint tile = workgroup() - row_group * args.tiles;
    const uint first_row = row_group * TILE_M;
    if (first_row >= args.m)
        return;
    const uint batch_tiles = CEIL_DIV(args.n, TILE_N);
    const uint batch = BATCH == BATCH_NONE ? 0 : tile / batch_tiles;
    const uint first_column = (tile - batch * batch_tiles) * TILE_N;

    team = gl_LocalInvocationID.x / 32;
    lane = gl_LocalInvocationID.x % 32;
    EACH(n, TILE_N) x[n] = x_address(batch, min(first_column + n, args.n - 1));
    EACH(p, PANELS) {
        rows[p] = rows_at(matrix_address(batch), first_row + team % TEAMS_M * OWN_M,
                          p * PANEL_ROWS + lane / 4 * 2);
        EACH(row, 2) EACH(n, TILE_N) sums[p][row][n] = 0;
    }
    fetch(team / TEAMS_M);
    load_codebook();

    // Every team makes the same number of rounds, as they may share barriers.
    const uint rounds = AHEAD == 0 ? 1 : CEIL_DIV(step_count(), TEAMS_K);
    [[dont_unroll]] for (uint round = 0; round < rounds; round++) {
        EACH(p, AHEAD * PANELS) copy_record(p, PANELS + p);
        multiply_step(team / TEAMS_M + round * TEAMS_K, round % BUFFERS);
    }
    store_sums(batch, first_column, first_row);
}
