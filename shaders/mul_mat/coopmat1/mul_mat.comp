#version 460
// mul_mat on tensor cores, through subgroup-scope cooperative matrices. A workgroup computes TILE_M
// rows by TILE_N tokens, and each warp (subgroup) WARP_TILE_M by WARP_TILE_N of those.
//
// Each lane loads whole records, so four lanes hold one step of two rows, and dequantizes them in
// registers straight into A fragments. to_halves.comp has stored the activations in B's order.
//
// WARPS_K warps work on the same warp tile and interleave the steps of k (CUTLASS's sliced-k). The
// epilogue adds their accumulators in shared memory, in a fixed order. X_PARTS divides WARPS_K, so
// each warp sees a single part of a token, and that part's scale is applied in the epilogue.
//
// With W_PREFETCH 1, weights are loaded a whole step before their use. With 0, each piece is loaded
// as soon as its registers are free, which suits warp tiles whose accumulators leave few. B
// fragments are loaded at least X_PREFETCH fragments ahead, straight from global memory. NVIDIA's
// compiler hoists them as far as it has registers, and fences that stop it cost 20% or more. See
// docs/benchmarks.md for what else was no faster.
//
// One iteration of the mainloop is a step. Floats decode the same way in every quarter of a step,
// so for them it may be 1 or 2 QUARTERS, and a lane then holds only that part of its records.
//
// With a gate or rope, a tile holds pairs of rows: see fused/paired_tile.glsl.
//
// An expert's tile is seldom full. With WITH_NARROW_LOOP, a tile of at most NARROW_N tokens takes a
// second mainloop that skips the other columns. That is a separate SPIR-V module, because the
// second loop costs compile time even where it is unused.
#extension GL_KHR_shader_subgroup_shuffle : require
#define WAITS_FOR_INPUTS
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/coopmat1/fragments.glsl"

// Whether the first weights are loaded before the conversion has ended.
const bool FETCHES_EARLY = STARTS_EARLY && BATCH == BATCH_NONE;

#define WARP_TILE_M SUBTILE_M
#define WARP_TILE_N SUBTILE_N
#define EPILOGUE_MMAS STAGE_UNITS

const uint MMAS_M = AT_LEAST_1(WARP_TILE_M / MMA_M), MMAS_N = AT_LEAST_1(WARP_TILE_N / MMA_N);
const uint NARROW_MMAS = AT_LEAST_1(NARROW_N / MMA_N);
const uint WARPS_M = AT_LEAST_1(TILE_M / WARP_TILE_M), WARPS_N = AT_LEAST_1(TILE_N / WARP_TILE_N);
const uint WARPS_K = AT_LEAST_1(SUBGROUPS / WARPS_M / WARPS_N);
const uint RECORDS = AT_LEAST_1(MMAS_M * A_LINES / 2); // per lane and step
const uint REG_RECORDS = 2 * RECORDS; // the current records, then the prefetched ones
#define USES_HALVES
#include "format/decode.glsl"
#include "format/halves.glsl"
#include "mul_mat/fused/paired_tile.glsl"

// A lane dequantizes an octet of each row at a time: a quarter of a step, and 16 bytes of B.
const uint QUARTER_MMAS = AT_LEAST_1(4 / LINE_PAIRS);
const bool NEEDS_SCALING = FAMILY != FAMILY_FLOAT || CODE_BITS == 32 || IS_BF16 != 0;

Rows rows[RECORDS];
vec2 row_scales[RECORDS];
uint64_t x_start;
uvec4 x_ring[X_PREFETCH];
MatrixC acc[MMAS_M * MMAS_N];

HalfGroup groups[RECORDS][2];

void prepare_groups(uint group_id)
{
    EACH(r, RECORDS) EACH(row, 2) groups[r][row] = half_group(r, row, group_id, row_scales[r][row]);
}

// A row's eight weights of a quarter, as pairs of halves.
uvec4 weight_pairs(uint record, uint row, uint quarter)
{
    if (FAMILY != FAMILY_FLOAT)
        return quantized_pairs(record, row, quarter, groups[record][row]);
    if (NEEDS_SCALING)
        return float_pairs(record, row, quarter, row_scales[record][row]);
    uvec4 pairs;
    if (CODE_BITS == 8)
        EACH(i, 4)
            pairs[i] = packFloat2x16(unpackFloat2x16(e4m3_pair(record, row, 4 * quarter + i)) *
                                     float16_t(256));
    else
        EACH(i, 4) pairs[i] = row_word(record, row, 4 * quarter + i);
    return pairs;
}

// The quarter after which a piece of the next record is loaded. Low bits are consumed in order, so
// with W_PREFETCH 0 each of their pieces is reloaded once it is used up. The other pieces are
// loaded half a step ahead.
uint reload_quarter(uint piece)
{
    const uint words = FAMILY == FAMILY_GRID || FAMILY == FAMILY_TERNARY ? 0 : LOW_BITS;
    if (CODE_BITS == 6)
        return W_PREFETCH != 0 ? 0 : piece == 2 ? 3 : 1;
    return W_PREFETCH != 0                   ? 0
           : words >= 4 && 2 * piece < words ? (8 * (piece + 1) - 1) / words
                                             : 1;
}

// The position along k at which an iteration of the mainloop starts.
struct KPos {
    uint step, quarter;
};

KPos advance(KPos pos, uint quarters)
{
    const uint quarter = (QUARTERS == 4 ? 0 : pos.quarter) + quarters;
    return KPos(pos.step + quarter / 4 * WARPS_K, quarter % 4);
}

const uint EVERY_QUARTER = 4;

void fetch(uint quarter, KPos pos)
{
    EACH(r, RECORDS) EACH(piece, QUARTERS == 4 ? PIECES : WHOLE_PIECES * QUARTERS / 4) {
        // With `continue`, Mesa would not unroll the loop, and would keep the records in scratch.
        if (quarter == EVERY_QUARTER || quarter == reload_quarter(piece)) {
            const RecordPos at = record_pos(rows[r], pos.step, gl_SubgroupInvocationID % 4);
            if (QUARTERS == 4)
                fetch_piece(RECORDS + r, piece, rows[r], at);
            else
                fetch_whole_piece(RECORDS + r, piece,
                                  piece_address(rows[r], at, 16) + pos.quarter * (TILE_BYTES / 4));
        }
    }
}

// From here on, `width` is the number of MMAs along n: MMAS_N, or NARROW_MMAS in the narrow loop.
// It is always a constant.
uint ring_size(uint width)
{
    return width == MMAS_N                    ? X_PREFETCH
           : X_PREFETCH >= QUARTERS * B_LINES ? QUARTERS * B_LINES
                                              : B_LINES;
}

// Issues load i of the iteration at `pos`. An i past its last load reaches into the next iteration.
void load_x(uint width, KPos pos, uint i)
{
    const KPos at = advance(pos, i / (width * B_LINES));
    const uint64_t step =
        x_start + uint64_t(min(at.step, step_count() - 1)) * (TILE_N * STEP_WEIGHTS * 2);
    x_ring[i % ring_size(width)] =
        Words4(step + at.quarter * (4 * TILE_N * 16)).at[i % (width * B_LINES) * SUBGROUP];
}

void multiply_quarter(uint width, KPos pos, uint quarter)
{
    uvec4 pairs[2 * RECORDS];
    EACH(line, 2 * RECORDS) pairs[line] = weight_pairs(line / 2, line % 2, quarter);
    MatrixA a[QUARTER_MMAS * MMAS_M];
    EACH(j, QUARTER_MMAS) EACH(m, MMAS_M) {
        EACH(line, A_LINES) EACH(i, LINE_PAIRS)
            fragment[line * LINE_PAIRS + i] =
                unpackFloat2x16(pairs[m * A_LINES + line][j * LINE_PAIRS + i]);
        a[j * MMAS_M + m] = fragment_as_a();
    }
    fetch(quarter, advance(pos, QUARTERS));

    EACH(n, width) {
        uvec4 halves[B_LINES];
        EACH(line, B_LINES) {
            const uint i = (quarter * width + n) * B_LINES + line;
            halves[line] = x_ring[i % ring_size(width)];
            load_x(width, pos, i + ring_size(width));
        }
        EACH(j, QUARTER_MMAS) {
            MatrixB b;
            EACH(line, B_LINES) EACH(i, LINE_PAIRS)
                set_pair_of_b(b, line * LINE_PAIRS + i,
                              unpackFloat2x16(halves[line][j * LINE_PAIRS + i]));
            finish_b(b);
            EACH(m, MMAS_M)
                acc[n * MMAS_M + m] = coopMatMulAdd(a[j * MMAS_M + m], b, acc[n * MMAS_M + m]);
        }
    }
}

void mainloop(uint width, KPos first, uint end)
{
    [[dont_unroll]] for (KPos pos = first; pos.step < end; pos = advance(pos, QUARTERS)) {
        EACH(r, RECORDS) copy_record(r, RECORDS + r);
        EACH(quarter, QUARTERS) {
            if (FAMILY != FAMILY_FLOAT && 8 * quarter % GROUP_WEIGHTS == 0)
                prepare_groups(quarter / 2);
            multiply_quarter(width, pos, quarter);
        }
    }
}

#include "mul_mat/coopmat1/epilogue.glsl"

int scaling_exponent(Rows both, uint row)
{
    return NEEDS_SCALING ? band_row_exponent(both.band, both.first + row) - HALF_HEADROOM : 0;
}

void load_row_scales()
{
    EACH(r, RECORDS) EACH(row, 2) row_scales[r][row] = power_of_2(-scaling_exponent(rows[r], row));
}

void main()
{
    TileCoord coord = tile_coord();
    if (coord.first_row >= tile_row_count() || !FETCHES_EARLY && !wait_for_inputs())
        return;
    uint64_t matrix = matrix_of_tile(coord.tile);
    if (matrix == 0)
        return;
    select_output(coord.first_row, matrix);

    const uint lane = gl_SubgroupInvocationID;
    const uint warp_row = coord.first_row + gl_SubgroupID % WARPS_M * WARP_TILE_M;
    const uint warp_column = gl_SubgroupID / WARPS_M % WARPS_N * WARP_TILE_N;
    // Staggering the k at which workgroups start was 3% to 11% slower at n = 32 on an H100.
    const KPos first =
        KPos(step_count() * coord.split / SPLITS + gl_SubgroupID / (WARPS_M * WARPS_N), 0);
    const uint end = step_count() * (coord.split + 1) / SPLITS;

    EACH(r, RECORDS) rows[r] = tile_rows_at(matrix, warp_row, 2 * (r * LINES + lane / 4));
    fetch(EVERY_QUARTER, first);
    if (FETCHES_EARLY) {
        load_row_scales();
        load_codebook();
        if (!wait_for_inputs())
            return;
    }
    x_start = activations_at() + uint64_t(coord.tile) * step_count() * (TILE_N * STEP_WEIGHTS * 2) +
              (4 * warp_column + lane) * 16;
#ifdef WITH_NARROW_LOOP
    const bool narrow = columns().at[coord.tile * TILE_N + NARROW_N].y == 0;
#else
    const bool narrow = false;
#endif
    if (narrow)
        EACH(i, ring_size(NARROW_MMAS)) load_x(NARROW_MMAS, first, i);
    else
        EACH(i, X_PREFETCH) load_x(MMAS_N, first, i);
    if (!FETCHES_EARLY)
        load_row_scales();
    load_columns(coord);
    load_angles(coord);
    if (!FETCHES_EARLY)
        load_codebook();

    EACH(i, MMAS_M * MMAS_N) acc[i] = MatrixC(0);
    if (narrow)
        mainloop(NARROW_MMAS, first, end);
    else
        mainloop(MMAS_N, first, end);

    if (gl_SubgroupID < WARPS_M && lane % 4 == 0)
        EACH(r, RECORDS) EACH(row, 2)
            tile_exponents[warp_row - coord.first_row + 2 * (r * LINES + lane / 4) + row] =
                127 - (floatBitsToInt(row_scales[r][row]) >> 23);
    epilogue(coord);
}
