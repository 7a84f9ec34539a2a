#version 460
// TILE_M rows times TILE_N vectors on subgroup-scope cooperative matrices.
//
// A subgroup takes OWN_M rows by OWN_N vectors. Each lane loads whole records, so four lanes hold a
// step of two rows, and decodes them in registers straight into A. The activations come from
// to_halves.comp in the same order. Subgroups that share rows and vectors take the steps of k in
// turn, and meet in shared memory at the end, in a fixed order. X_PARTS divides their number, so each
// sees one part of a vector, and its scale can wait until then.
//
// An expert's tile is seldom full. If it has at most NARROW_N vectors, a second copy of the loop leaves
// out the other slots. That is a variant, as the copy takes time to compile even if unused.
//
// With AHEAD 1, weights are loaded a step before their use. With 0 each piece is loaded when the
// registers of the last one fall free, for tiles whose sums leave little room. Activations are
// loaded X_AHEAD fragments before their use, through the cache: passing them through shared memory
// puts subgroups in step, so that all decode at once while the tensor cores wait.
//
// A round of the loop is a step. Floats decode alike in every quarter of one, so theirs may be only
// 1 or 2 QUARTERS, and a lane then holds that part of its records.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/coopmat1/fragments.glsl"

const uint MATRICES_M = AT_LEAST_1(OWN_M / MMA_M), MATRICES_N = AT_LEAST_1(OWN_N / MMA_N);
const uint NARROW_MATRICES = AT_LEAST_1(NARROW_N / MMA_N);
const uint GROUPS_M = AT_LEAST_1(TILE_M / OWN_M), GROUPS_N = AT_LEAST_1(TILE_N / OWN_N);
const uint GROUPS_K = AT_LEAST_1(SUBGROUPS / GROUPS_M / GROUPS_N);
const uint RECORDS = AT_LEAST_1(MATRICES_M * A_LINES / 2); // of a lane, in one step
const uint HELD = 2 * RECORDS; // those being multiplied, then the next
#define USES_HALVES
#include "format/decode.glsl"
#include "format/halves.glsl"

// A lane takes eight weights of each row at a time: a quarter of a step, and 16 bytes of B.
const uint QUARTER_MMAS = AT_LEAST_1(4 / LINE_PAIRS);
const bool NEEDS_SCALING = FAMILY != FAMILY_FLOAT || CODE_BITS == 32 || BRAIN_FLOAT != 0;

const uint PADDED_M = OWN_M + 4; // spreads the columns over the banks
const uint MEETING_N = STAGE_UNITS * MMA_N;
shared float meeting[SUBGROUPS * MEETING_N * PADDED_M];
shared float part_scales[X_PARTS > 1 ? X_PARTS * TILE_N : 1];
shared Column tile_columns[TILE_N];
shared int tile_exponents[TILE_M];

Rows rows[RECORDS];
vec2 row_scales[RECORDS];
uint64_t x_start;
uvec4 x_ring[X_AHEAD];
MatrixC sums[MATRICES_M * MATRICES_N];

struct HalfGroup {
    f16vec2 scale, offset;
    float centre;
};
HalfGroup groups[RECORDS][2];

void prepare_groups(uint which)
{
    EACH(r, RECORDS) EACH(row, 2) {
        const Group group = centred(group_of(r, row, which, block_halves(r, row) * row_scales[r][row]));
        groups[r][row] = HalfGroup(f16vec2(group.scale), f16vec2(group.offset), group.centre);
    }
}

// A row's eight weights of a quarter, as pairs of halves.
uvec4 weight_pairs(uint record, uint row, uint quarter)
{
    uvec4 pairs;
    if (!NEEDS_SCALING) {
        EACH(i, 4) pairs[i] = row_word(record, row, 4 * quarter + i);
    } else if (FAMILY == FAMILY_FLOAT) {
        EACH(i, 4) pairs[i] = packFloat2x16(f16vec2(float_pair(record, row, 4 * quarter + i) * row_scales[record][row]));
    } else {
        const HalfGroup group = groups[record][row];
        const uvec4 codes = code_pairs(record, row, quarter, group.centre);
        EACH(i, 4) {
            const f16vec2 two = unpackFloat2x16(codes[i]);
            pairs[i] = packFloat2x16(HAS_OFFSET ? fma(two, group.scale, group.offset) : two * group.scale);
        }
    }
    return pairs;
}

// The quarter after whose decoding a piece of the next record is loaded. Low bits are used in order,
// so with AHEAD 0 their pieces wait until they are spent, and the rest gets half a step to arrive.
uint reload_quarter(uint piece)
{
    const uint words = FAMILY == FAMILY_GRID || FAMILY == FAMILY_TERNARY ? 0 : LOW_BITS;
    if (CODE_BITS == 6)
        return AHEAD != 0 ? 0 : piece == 2 ? 3 : 1;
    return AHEAD != 0 ? 0 : words >= 4 && 2 * piece < words ? (8 * (piece + 1) - 1) / words : 1;
}

// Where a round of the loop begins.
struct Round {
    uint step, quarter;
};

Round moved_on(Round round, uint quarters)
{
    const uint quarter = (QUARTERS == 4 ? 0 : round.quarter) + quarters;
    return Round(round.step + quarter / 4 * GROUPS_K, quarter % 4);
}

const uint EVERY_QUARTER = 4;

void fetch(uint quarter, Round round)
{
    EACH(r, RECORDS) EACH(piece, QUARTERS == 4 ? PIECES : WHOLE_PIECES * QUARTERS / 4) {
        if (quarter != EVERY_QUARTER && quarter != reload_quarter(piece))
            continue;
        const Place place = place_of(rows[r], round.step, gl_SubgroupInvocationID % 4);
        if (QUARTERS == 4)
            fetch_piece(RECORDS + r, piece, rows[r], place);
        else
            fetch_whole_piece(RECORDS + r, piece, piece_address(rows[r], place, 16) + round.quarter * (TILE_BYTES / 4));
    }
}

// From here on, `width` is the number of matrices along n that the loop works on: a constant.
uint ring_size(uint width)
{
    return width == MATRICES_N ? X_AHEAD : X_AHEAD >= QUARTERS * B_LINES ? QUARTERS * B_LINES : B_LINES;
}

// Load i of a round. Those past its last belong to the subgroup's next.
void load_x(uint width, Round round, uint i)
{
    const Round at = moved_on(round, i / (width * B_LINES));
    const uint64_t step = x_start + uint64_t(min(at.step, step_count() - 1)) * (TILE_N * STEP_WEIGHTS * 2);
    x_ring[i % ring_size(width)] = Words4(step + at.quarter * (4 * TILE_N * 16)).at[i % (width * B_LINES) * SUBGROUP];
}

void multiply_quarter(uint width, Round round, uint quarter)
{
    uvec4 pairs[2 * RECORDS];
    EACH(line, 2 * RECORDS) pairs[line] = weight_pairs(line / 2, line % 2, quarter);
    MatrixA a[QUARTER_MMAS * MATRICES_M];
    EACH(j, QUARTER_MMAS) EACH(m, MATRICES_M) {
        EACH(line, A_LINES) EACH(i, LINE_PAIRS)
            fragment[line * LINE_PAIRS + i] = unpackFloat2x16(pairs[m * A_LINES + line][j * LINE_PAIRS + i]);
        a[j * MATRICES_M + m] = fragment_as_a();
    }
    fetch(quarter, moved_on(round, QUARTERS));

    EACH(n, width) {
        uvec4 halves[B_LINES];
        EACH(line, B_LINES) {
            const uint i = (quarter * width + n) * B_LINES + line;
            halves[line] = x_ring[i % ring_size(width)];
            load_x(width, round, i + ring_size(width));
        }
        EACH(j, QUARTER_MMAS) {
            MatrixB b;
            EACH(line, B_LINES) EACH(i, LINE_PAIRS)
                set_pair_of_b(b, line * LINE_PAIRS + i, unpackFloat2x16(halves[line][j * LINE_PAIRS + i]));
            finish_b(b);
            EACH(m, MATRICES_M)
                sums[n * MATRICES_M + m] = coopMatMulAdd(a[j * MATRICES_M + m], b, sums[n * MATRICES_M + m]);
        }
    }
}

void multiply_steps(uint width, Round first, uint end)
{
    [[dont_unroll]] for (Round round = first; round.step < end; round = moved_on(round, QUARTERS)) {
        EACH(r, RECORDS) copy_record(r, RECORDS + r);
        EACH(quarter, QUARTERS) {
            if (FAMILY != FAMILY_FLOAT && 8 * quarter % GROUP_WEIGHTS == 0)
                prepare_groups(quarter / 2);
            multiply_quarter(width, round, quarter);
        }
    }
}

// A thread takes one part of one vector, and finds its scale relative to the largest part. The loads
// are in no branch, so that they overlap with those of the first weights.
void load_columns(Share share)
{
    const uint own = gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID;
    const uint vector = own / X_PARTS % TILE_N, part = own % X_PARTS;
    const uint slot = share.tile * TILE_N + vector;
    Column column = column_of_split(columns().at[slot], slot, share.split);
    if (X_PARTS > 1) {
        const int exponent = part_exponents(slot).at[part];
        int top = exponent;
        EACH(bit, 7) if (1 << bit < X_PARTS) top = max(top, subgroupShuffleXor(top, 1 << bit));
        if (own < TILE_N * X_PARTS)
            part_scales[part * TILE_N + vector] = power_of_2(max(exponent - top, -127));
        column.exponent = column.exponent == ZERO_RESULT ? ZERO_RESULT : top;
    }
    if (own < TILE_N * X_PARTS && part == 0)
        tile_columns[vector] = column;
}

// Result i of the MEETING_N vectors of each subgroup that are in `meeting`.
void store_met(Share share, uint n, uint i)
{
    const uint row = i % TILE_M, column = i / TILE_M % MEETING_N, group_n = i / TILE_M / MEETING_N;
    const uint vector = group_n * OWN_N + n * MMA_N + column;
    // The two rows of a record lie LINES apart in the matrix.
    const uint pair = row % OWN_M / 2;
    const uint line = pair % LINES + LINES * (pair / LINES * 2 + row % 2);
    float sum = 0;
    EACH(group_k, GROUPS_K) {
        const uint subgroup = (group_k * GROUPS_N + group_n) * GROUPS_M + row / OWN_M;
        const uint part = (step_count() * share.split / SPLITS + group_k) % X_PARTS;
        sum = fma(meeting[(subgroup * MEETING_N + column) * PADDED_M + line],
                  X_PARTS > 1 ? part_scales[part * TILE_N + vector] : 1, sum);
    }
    store_result(tile_columns[vector], share.first_row + row, sum, tile_exponents[row]);
}

// STAGE_UNITS columns of matrices at a time, so that little shared memory is needed. The loop stays
// rolled, as it would double the time to compile, so it picks its registers by branching.
void store_sums(Share share)
{
    const uint results = TILE_M * GROUPS_N * MEETING_N;
    [[dont_unroll]] for (uint n = 0; n < MATRICES_N; n += STAGE_UNITS) {
        if (n > 0 && BATCH == BATCH_EXPERTS && tile_columns[n * MMA_N].y == 0)
            break;
        if (n > 0)
            barrier();
        EACH(picked, MATRICES_N / STAGE_UNITS) if (picked * STAGE_UNITS == n) EACH(i, STAGE_UNITS) EACH(m, MATRICES_M)
            coopMatStore(sums[(picked * STAGE_UNITS + i) * MATRICES_M + m], meeting,
                         (gl_SubgroupID * MEETING_N + i * MMA_N) * PADDED_M + m * MMA_M, PADDED_M,
                         gl_CooperativeMatrixLayoutColumnMajor);
        barrier();
        EACH(round, CEIL_DIV(results, THREADS)) {
            const uint i = round * THREADS + gl_LocalInvocationID.x % THREADS;
            if (results % THREADS == 0 || i < results)
                store_met(share, n, i);
        }
    }
}

int scaling_exponent(uint64_t matrix, uint row)
{
    return NEEDS_SCALING ? row_exponent(matrix, row) - HALF_HEADROOM : 0;
}

void main()
{
    const Share share = share_of_workgroup();
    if (share.first_row >= args.m)
        return;
    const uint64_t matrix = matrix_of_tile(share.tile);
    if (matrix == 0)
        return;

    const uint lane = gl_SubgroupInvocationID;
    const uint own_row = share.first_row + gl_SubgroupID % GROUPS_M * OWN_M;
    const uint own_column = gl_SubgroupID / GROUPS_M % GROUPS_N * OWN_N;
    const Round first = Round(step_count() * share.split / SPLITS + gl_SubgroupID / (GROUPS_M * GROUPS_N), 0);
    const uint end = step_count() * (share.split + 1) / SPLITS;

    EACH(r, RECORDS) rows[r] = rows_at(matrix, own_row, 2 * (r * LINES + lane / 4));
    fetch(EVERY_QUARTER, first);
    x_start = vectors_at() + uint64_t(share.tile) * step_count() * (TILE_N * STEP_WEIGHTS * 2) +
              (4 * own_column + lane) * 16;
#ifdef WITH_NARROW_LOOP
    const bool narrow = columns().at[share.tile * TILE_N + NARROW_N].y == 0;
#else
    const bool narrow = false;
#endif
    if (narrow)
        EACH(i, ring_size(NARROW_MATRICES)) load_x(NARROW_MATRICES, first, i);
    else
        EACH(i, X_AHEAD) load_x(MATRICES_N, first, i);
    EACH(r, RECORDS) EACH(row, 2)
        row_scales[r][row] = power_of_2(-scaling_exponent(matrix, own_row + 2 * (r * LINES + lane / 4) + row));
    load_columns(share);
    load_codebook();

    EACH(i, MATRICES_M * MATRICES_N) sums[i] = MatrixC(0);
    if (narrow)
        multiply_steps(NARROW_MATRICES, first, end);
    else
        multiply_steps(MATRICES_N, first, end);

    if (gl_SubgroupID < GROUPS_M && lane % 4 == 0)
        EACH(r, RECORDS) EACH(row, 2)
            tile_exponents[own_row - share.first_row + 2 * (r * LINES + lane / 4) + row] =
                127 - (floatBitsToInt(row_scales[r][row]) >> 23);
    store_sums(share);
}
