#version 460
// Mat-vec for small batches: TILE_M rows by TILE_N tokens per workgroup, in a single pass that also
// converts the activations.
//
// A warp here is 32 consecutive threads, whatever the subgroup size. It takes WARP_TILE_M rows, and
// in each step loads one packed tile for every 16 of them. It also converts the step's 128
// activations, four per thread, and exchanges them through shared memory. Loads are prefetched one
// step ahead; W_PREFETCH is 0 when no warp has a second step.
//
// Several warps may work on the same rows and interleave the steps of k: see warp_grid.glsl. The
// epilogue adds their sums in shared memory, in a fixed order.
//
// The warps along m convert the same activations. Doing that once for all of them saves a third of
// the instructions, but needs workgroup barriers, and was up to 5% slower on an H100.
//
// The four lanes on a row need the same d and dmin. With SCALE_CACHE 0, each loads its own. With 1
// or 2, one lane loads and converts them for all four, through that many buffers of shared memory.
// On an H100 the cache is slower, because a lane has whole sub-blocks and only d and dmin are left
// to share.
//
// A fused product adds the norm of fused/norm_after.glsl, and the epilogue of fused/mat_vec.glsl.
// In a sum over a token's experts, the warps along k are dealt out to its TERMS experts.
#define WAITS_FOR_INPUTS
#include "mul_mat/common/prelude.glsl"
#include "common/threads.glsl"
#include "mul_mat/common/operands.glsl"
#include "mul_mat/simt/arithmetic.glsl"

// Whether the first weights are loaded before the previous stage has ended.
const bool FETCHES_EARLY = STARTS_EARLY && BATCH != BATCH_EXPERTS && STORED < STORED_PLAIN;

#define WARP_TILE_M SUBTILE_M
const uint PANELS = AT_LEAST_1(WARP_TILE_M / PANEL_ROWS);
const uint WARPS = AT_LEAST_1(THREADS / 32);
#include "mul_mat/simt/warp_grid.glsl"
const uint REG_RECORDS = (W_PREFETCH + 1) * PANELS; // the current records, then the next
#include "mul_mat/simt/weight_words.glsl"

// Double buffering saves the barrier before a buffer is overwritten. That barrier is nearly free
// when a warp lies within one subgroup.
const bool WARP_IN_SUBGROUP = SUBGROUP >= 32;
const uint BUFFERS = SCALE_CACHE != 0 ? SCALE_CACHE : WARP_IN_SUBGROUP ? 1 : 2;
const uint UNIT_VECS = UNIT_WORDS / 4 + 1; // the last holds factors, and avoids bank conflicts
shared uvec4 activations[BUFFERS][WARPS][TILE_N][4][UNIT_VECS];
shared vec4 scale_cache[AT_LEAST_1(SCALE_CACHE * WARPS * PANELS * 8)];

#include "mul_mat/fused/norm_after.glsl"
#include "mul_mat/fused/mat_vec.glsl"
#include "mul_mat/fused/rank.glsl"

uint lane;
uint64_t x[TILE_N];
Rows rows[PANELS];
uvec4 quads[TILE_N], norm_weight;
float acc[PANELS][2][TILE_N];
float long_sums[PANELS][2][TILE_N];

void sync_warp()
{
    if (WARP_IN_SUBGROUP)
        subgroupBarrier();
    else
        barrier();
}

#ifdef USES_INTEGERS
#include "mul_mat/simt/outliers.glsl"
#endif

void fetch_x(uint step)
{
    EACH(n, TILE_N) quads[n] = load_quad(x[n], 32 * step + lane);
    norm_weight = load_norm_weight(32 * step + lane);
}

void fetch_weights(uint step)
{
    EACH(p, PANELS)
        fetch_record(W_PREFETCH * PANELS + p, rows[p], step, lane % 4,
                     SCALE_CACHE == 0 || lane % 4 == 0);
}

void fetch(uint step)
{
    fetch_x(step);
    fetch_weights(step);
}

uint cache_index(uint buf, uint panel)
{
    return ((buf * WARPS + warp) * PANELS + panel) * 8 + lane / 4;
}

// Past k, activations must count as zero. In the variants with factors, k is a whole number of
// groups, so it is enough to clear the scale.
EncodedQuad encode_masked_quad(uint n, uint quad)
{
    const bool counts = warp_m() == 0, inside = quad < args.k / 4;
    if (!HAS_FACTORS)
        return encode_quad(take_quad(n, read_quad(quads[n], quad), norm_weight, counts));
    EncodedQuad encoded =
        encode_quad(take_quad(n, quad_values(quads[n]), norm_weight, counts && inside));
    if (!inside || encoded.has_outlier)
        encoded.factors.x = 0;
    return encoded;
}

// Returns whether this lane's group has an outlier, in any token.
bool stage_step(uint step, uint buf)
{
    bool has_outlier = false;
    EACH(n, TILE_N) {
        const EncodedQuad quad = encode_masked_quad(n, 32 * step + lane);
        has_outlier = has_outlier || quad.has_outlier;
        const uint first = lane % 8 * QUAD_WORDS;
        EACH(i, QUAD_WORDS)
            activations[buf][warp][n][lane / 8][first / 4][first % 4 + i] = quad.words[i];
        if (HAS_FACTORS && lane % 4 == 0)
            EACH(i, 2)
                activations[buf][warp][n][lane / 8][UNIT_VECS - 1][lane / 4 % 2 * 2 + i] =
                    quad.factors[i];
    }
    if (SCALE_CACHE != 0 && lane % 4 == 0)
        EACH(p, PANELS)
            scale_cache[cache_index(buf, p)] = vec4(block_halves(p, 0), block_halves(p, 1));
    return has_outlier;
}

vec2 halves_of(uint buf, uint panel, uint row)
{
    if (SCALE_CACHE == 0)
        return block_halves(panel, row);
    const vec4 both = scale_cache[cache_index(buf, panel)];
    return row == 0 ? both.xy : both.zw;
}

void multiply_group(uint buf, uint group_id)
{
    Group group[PANELS][2];
    uvec2 x_factors[TILE_N];
    Partial partial[PANELS][2][TILE_N];
    EACH(n, TILE_N) {
        const uvec4 both = activations[buf][warp][n][lane % 4][UNIT_VECS - 1];
        x_factors[n] = group_id == 0 ? both.xy : both.zw;
    }
    EACH(p, PANELS) EACH(row, 2) {
        group[p][row] = word_group(p, row, group_id, halves_of(buf, p, row));
        EACH(n, TILE_N) partial[p][row][n] = empty_partial(x_factors[n]);
    }
    EACH(v, GROUP_WORDS / 4) {
        const uint first = group_id * GROUP_WORDS + 4 * v;
        uvec4 words[TILE_N];
        EACH(n, TILE_N) words[n] = activations[buf][warp][n][lane % 4][first / 4];
        EACH(p, PANELS) EACH(row, 2) {
            const uvec4 w = weight_words(p, row, first / 4, group[p][row]);
            EACH(i, 4) EACH(n, TILE_N)
                partial[p][row][n] = multiply_add(w[i], words[n][i], i, partial[p][row][n]);
        }
    }
    EACH(p, PANELS) EACH(row, 2) EACH(n, TILE_N)
        acc[p][row][n] = flush(partial[p][row][n], vec2(group[p][row].scale, group[p][row].offset),
                               x_factors[n], acc[p][row][n]);
}

// Returns what stage_step() does.
bool multiply_step(uint step, uint buf)
{
    if (BUFFERS == 1)
        sync_warp();
    const bool has_outlier = stage_step(step, buf);
    if (W_PREFETCH != 0)
        fetch(step + step_stride());
    sync_warp();
    EACH(group_id, 2) multiply_group(buf, group_id);
    return has_outlier;
}

// The rounding errors of equal terms add up, so long rows are summed in two levels.
void flush_long_sums()
{
    EACH(p, PANELS) EACH(row, 2) EACH(n, TILE_N) {
        precise const float sum = long_sums[p][row][n] + acc[p][row][n];
        long_sums[p][row][n] = sum;
        acc[p][row][n] = 0;
    }
}

// Starts with the first step fetched, and ends with every warp's sums stored.
void multiply(uint thread)
{
    EACH(p, PANELS) EACH(row, 2) EACH(n, TILE_N) acc[p][row][n] = long_sums[p][row][n] = 0;
    // Where sync_warp() is a workgroup barrier, every warp must run the same number of iterations.
    const uint stride = WARP_IN_SUBGROUP ? step_stride() : TERM_WARPS;
    const uint iters = W_PREFETCH == 0 ? 1 : CEIL_DIV(step_count(), stride);
    uint outlier_mask = 0;
    [[dont_unroll]] for (uint iter = 0; iter < iters; iter++) {
        EACH(p, W_PREFETCH * PANELS) copy_record(p, PANELS + p);
        outlier_mask |= multiply_step(step_of(iter), iter % BUFFERS) ? 1 << iter % 32 : 0;
        if (LONG_ROWS != 0 && iter % LONG_SUM_STEPS == LONG_SUM_STEPS - 1)
            flush_long_sums();
    }
#ifdef USES_INTEGERS
    add_outlier_groups(outlier_mask, iters);
#endif
    EACH(p, PANELS) EACH(row, 2) EACH(n, TILE_N) {
        precise float sum = LONG_ROWS != 0 ? long_sums[p][row][n] + acc[p][row][n] : acc[p][row][n];
        sum += subgroupShuffleXor(sum, 1);
        sum += subgroupShuffleXor(sum, 2);
        if (lane % 4 == 0)
            store_sum(n, p * PANEL_ROWS + lane / 2 + row, sum);
    }
    if (NORM != NORM_NONE)
        EACH(n, TILE_N) publish_squares(thread, n, norm_squares[n]);
    barrier();
}

void epilogue(uint batch, uint first_token, uint first_row)
{
    if (IS_FUSED) {
        finish_epilogue(first_row);
        return;
    }
    [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < TILE_M * TILE_N; i += THREADS) {
        const uint row = first_row + i % TILE_M;
        const uint token = first_token + i / TILE_M;
        precise float sum = 0;
        EACH(t, WARPS_K) sum += load_sum(t, i / TILE_M, i % TILE_M);
        if (row < args.m && token < args.n)
            OutFloats(y_address(batch, token)).at[row] = is_invalid_expert(batch) ? 0 : sum;
    }
}

void main()
{
    const uint row_group = args.tiles == 1 ? workgroup_index() : workgroup_index() / args.tiles;
    const uint tile = workgroup_index() - row_group * args.tiles;
    uint first_row = row_group * TILE_M;
    if (first_row >= tile_row_count())
        return;
    const uint thread = number_threads();
    warp = thread / 32;
    lane = thread % 32;

    const uint batch_tiles = CEIL_DIV(args.n, TILE_N);
    const uint column = BATCH == BATCH_NONE ? 0 : tile / batch_tiles;
    const uint batch = column * TERM_COUNT + warp_k() % TERM_COUNT;
    const uint first_token = (tile - column * batch_tiles) * TILE_N;
    if (!FETCHES_EARLY && !wait_for_inputs())
        return;
    EACH(n, TILE_N) x[n] = x_address(batch, min(first_token + n, args.n - 1));
    if (!FETCHES_EARLY)
        fetch_x(step_of(0));
    if (RANKED_LOGITS != 0)
        rank_logits(thread, batch);
    uint64_t matrix = matrix_address(batch);
    select_output(first_row, matrix);
    EACH(p, PANELS) {
        const uint warp_row = first_row + warp_m() * WARP_TILE_M;
        // Panels of one band share an address.
        const uint apart = BAND_ROWS % WARP_TILE_M == 0 ? 0 : p * PANEL_ROWS;
        rows[p] = tile_rows_at(matrix, warp_row + apart, p * PANEL_ROWS - apart + lane / 4 * 2);
    }
    fetch_weights(step_of(0));
    load_codebook();
    if (FETCHES_EARLY) {
        if (!wait_for_inputs())
            return;
        fetch_x(step_of(0));
    }
    begin_norm();
    if (IS_FUSED)
        begin_epilogue(BATCH == BATCH_EXPERTS ? column : first_token, first_row);
    [[dont_unroll]] for (uint pass = 1;; pass++) {
        multiply(thread);
        if (NORM == NORM_NONE || end_norm(thread) || pass == NORM_PASSES)
            break;
        barrier();
        fetch(step_of(0));
    }
    epilogue(batch, first_token, first_row);
}
