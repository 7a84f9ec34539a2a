#version 460
// The classic shared-memory GEMM, for devices without tensor cores: TILE_M rows by TILE_N tokens
// per workgroup, on activations that an earlier pass has encoded.
//
// A stage is STAGE_UNITS units of k. The workgroup dequantizes a stage's weights and copies its
// activations to shared memory, where line i holds word i of every row or token. Each thread then
// updates its THREAD_TILE_M by THREAD_TILE_N accumulators, while the next stage's loads are in
// flight.
//
// A warp (32 consecutive threads) is laid out with WARP_THREADS_M threads along m. A squarer layout
// reads fewer distinct words of shared memory at once, though on an H100 it makes no difference.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/operands.glsl"
#include "mul_mat/simt/arithmetic.glsl"

#define THREAD_TILE_M SUBTILE_M
#define THREAD_TILE_N SUBTILE_N

// With more threads than records in a stage, each decodes a part of one.
const uint STAGE_RECORDS = AT_LEAST_1(TILE_M / 2 * STAGE_UNITS);
const uint REG_RECORDS = CEIL_DIV(STAGE_RECORDS, THREADS);
const uint PARTS = THREADS / STAGE_RECORDS > 4 ? 4 : AT_LEAST_1(THREADS / STAGE_RECORDS);
#include "mul_mat/simt/weight_words.glsl"

const uint STAGE_WORDS = STAGE_UNITS * ENCODED_WORDS;
const uint STAGE_X_VECS = STAGE_WORDS / 4 * TILE_N;
const uint X_LOADS = CEIL_DIV(STAGE_X_VECS, THREADS);
const uint THREADS_M = AT_LEAST_1(TILE_M / THREAD_TILE_M);
const uint THREADS_N = AT_LEAST_1(TILE_N / THREAD_TILE_N);
const uint VECS_M = AT_LEAST_1(THREAD_TILE_M / 4), VECS_N = AT_LEAST_1(THREAD_TILE_N / 4);

shared uvec4 w_shared[STAGE_WORDS][AT_LEAST_1(TILE_M / 4)];
shared uvec4 x_shared[STAGE_WORDS][AT_LEAST_1(TILE_N / 4)];

uint thread_m, thread_n; // a thread has every THREADS_M-th or THREADS_N-th run of 4 rows or tokens
uvec4 x_regs[X_LOADS];
float acc[4 * VECS_M][4 * VECS_N];

#if ARITHMETIC == ARITHMETIC_HALVES
Partial partial[4 * VECS_M][4 * VECS_N];

// to_halves.comp scales for the tensor cores' f32 accumulators; f16 sums need smaller operands.
const int X_SHIFT = HALF_HEADROOM - PRODUCT_HEADROOM;
#define X_WORD(word) packFloat2x16(unpackFloat2x16(word) * f16vec2(1.0 / float(1 << X_SHIFT)))
#define ROW_EXPONENT(row) (row_exponent(matrix, row) - PRODUCT_HEADROOM + X_SHIFT)
#else
#define X_WORD(word) word
#define ROW_EXPONENT(row) 0
#endif

// What a thread dequantizes: one part of the record for a pair of rows and a unit of the stage.
struct DecodeTask {
    uint pair, unit, part;
};

DecodeTask task_of(uint record)
{
    const uint i = record * THREADS + gl_LocalInvocationID.x;
    return DecodeTask(i % AT_LEAST_1(TILE_M / 2), i % STAGE_RECORDS / AT_LEAST_1(TILE_M / 2),
                      i / STAGE_RECORDS);
}

void fetch(uint64_t matrix, TileCoord coord, uint first_unit)
{
    EACH(record, REG_RECORDS) {
        const DecodeTask task = task_of(record);
        const Rows rows =
            rows_at(matrix, coord.first_row + task.pair / 8 * PANEL_ROWS, task.pair % 8 * 2);
        const uint unit = first_unit + task.unit;
        if (FAMILY == FAMILY_FLOAT)
            fetch_floats(record, rows, unit / 4, unit % 4, task.part % PARTS, PARTS);
        else
            fetch_record(record, rows, unit / 4, unit % 4, true);
    }
    const uint column_bytes = 4 * step_count() * ENCODED_WORDS * 4;
    EACH(j, X_LOADS) {
        const uint i = (j * THREADS + gl_LocalInvocationID.x) % STAGE_X_VECS;
        const uint64_t start =
            activations_at() + uint64_t(coord.tile * TILE_N + i % TILE_N) * column_bytes;
        x_regs[j] = Words4(start + first_unit * (ENCODED_WORDS * 4)).at[i / TILE_N];
    }
}

void put_pair(DecodeTask task, uint word, uvec2 rows)
{
    EACH(row, 2)
        w_shared[task.unit * ENCODED_WORDS + word][task.pair / 2][task.pair % 2 * 2 + row] =
            rows[row];
}

// `part` must be a constant, because it indexes registers. fetch_floats() loads any part into the
// registers of part 0.
void stage_part(uint record, DecodeTask task, uint part)
{
    const uint count = UNIT_WORDS / PARTS;
    EACH(vec, CEIL_DIV(count, 4)) {
        const uint word = part * count + 4 * vec;
        const uint group_id = word / GROUP_WORDS;
        const Group upper = word_group(record, 0, group_id, block_halves(record, 0));
        const Group lower = word_group(record, 1, group_id, block_halves(record, 1));
        const uvec4 words[2] = {weight_words(record, 0, word / 4, upper),
                                weight_words(record, 1, word / 4, lower)};
        EACH(i, min(count, 4))
            put_pair(task, task.part * count + 4 * vec + i,
                     uvec2(words[0][word % 4 + i], words[1][word % 4 + i]));
        if (HAS_FACTORS && word % GROUP_WORDS == 0) {
            put_pair(task, UNIT_WORDS + 2 * group_id,
                     floatBitsToUint(vec2(upper.scale, lower.scale)));
            if (HAS_OFFSET)
                put_pair(task, UNIT_WORDS + 2 * group_id + 1,
                         floatBitsToUint(vec2(upper.offset, lower.offset)));
        }
    }
}

void stage()
{
    EACH(record, REG_RECORDS) {
        const DecodeTask task = task_of(record);
        EACH(part, FAMILY == FAMILY_FLOAT ? 1 : PARTS)
            if (FAMILY == FAMILY_FLOAT ? task.part < PARTS : task.part == part)
                stage_part(record, task, part);
    }
    EACH(j, X_LOADS) {
        const uint i = j * THREADS + gl_LocalInvocationID.x;
        if (STAGE_X_VECS % THREADS == 0 || i < STAGE_X_VECS)
            EACH(word, 4)
                x_shared[i / TILE_N * 4 + word][i % TILE_N / 4][i % 4] = X_WORD(x_regs[j][word]);
    }
}

uint w_word(uint line, uint m)
{
    const uvec4 vec = w_shared[line][thread_m + m / 4 * THREADS_M];
    return vec[m % 4];
}

uint x_word(uint line, uint n)
{
    const uvec4 vec = x_shared[line][thread_n + n / 4 * THREADS_N];
    return vec[n % 4];
}

void multiply_group(uint unit, uint group_id)
{
    const uint first = unit * ENCODED_WORDS + group_id * GROUP_WORDS;
#if ARITHMETIC == ARITHMETIC_F32
#define partial acc
#elif ARITHMETIC != ARITHMETIC_HALVES
    const uint line = unit * ENCODED_WORDS + UNIT_WORDS + 2 * group_id;
    uvec2 x_factors[4 * VECS_N];
    Partial partial[4 * VECS_M][4 * VECS_N];
    EACH(n, THREAD_TILE_N) x_factors[n] = uvec2(x_word(line, n), x_word(line + 1, n));
    EACH(m, THREAD_TILE_M) EACH(n, THREAD_TILE_N) partial[m][n] = empty_partial(x_factors[n]);
#endif
    EACH(i, GROUP_WORDS) {
        uint w[4 * VECS_M], x[4 * VECS_N];
        EACH(m, THREAD_TILE_M) w[m] = w_word(first + i, m);
        EACH(n, THREAD_TILE_N) x[n] = x_word(first + i, n);
        EACH(m, THREAD_TILE_M) EACH(n, THREAD_TILE_N)
            partial[m][n] = multiply_add(w[m], x[n], i, partial[m][n]);
    }
#if ARITHMETIC != ARITHMETIC_F32 && ARITHMETIC != ARITHMETIC_HALVES
    EACH(m, THREAD_TILE_M) {
        const vec2 w = uintBitsToFloat(uvec2(w_word(line, m), w_word(line + 1, m)));
        EACH(n, THREAD_TILE_N) acc[m][n] = flush(partial[m][n], w, x_factors[n], acc[m][n]);
    }
#endif
}

void multiply_stage()
{
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(m, THREAD_TILE_M) EACH(n, THREAD_TILE_N) partial[m][n] = Partial(0);
#endif
    [[dont_unroll]] for (uint group = 0; group < 2 * STAGE_UNITS; group++)
        multiply_group(group / 2, group % 2);
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(m, THREAD_TILE_M) EACH(n, THREAD_TILE_N)
        acc[m][n] += float(partial[m][n].x) + float(partial[m][n].y);
#endif
}

void main()
{
    const TileCoord coord = tile_coord();
    if (coord.first_row >= args.m)
        return;
    const uint64_t matrix = matrix_of_tile(coord.tile);
    if (matrix == 0)
        return;

    const uint warps_m = AT_LEAST_1(THREADS_M / WARP_THREADS_M);
    const uint warp = gl_LocalInvocationID.x / 32;
    const uint lane = gl_LocalInvocationID.x % 32;
    thread_m = warp % warps_m * WARP_THREADS_M + lane % WARP_THREADS_M;
    thread_n = warp / warps_m * (32 / WARP_THREADS_M) + lane / WARP_THREADS_M;
    EACH(m, THREAD_TILE_M) EACH(n, THREAD_TILE_N) acc[m][n] = 0;

    const uint stages = CEIL_DIV(unit_count(), STAGE_UNITS);
    const uint first = stages * coord.split / SPLITS;
    const uint end = stages * (coord.split + 1) / SPLITS;
    fetch(matrix, coord, first * STAGE_UNITS);
    load_codebook();
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(record, REG_RECORDS) EACH(row, 2)
        row_scales[record][row] =
            power_of_2(PRODUCT_HEADROOM -
                       row_exponent(matrix, coord.first_row + 2 * task_of(record).pair + row));
#endif
    [[dont_unroll]] for (uint current = first; current < end; current++) {
        stage();
        barrier();
        fetch(matrix, coord, min(current + 1, end - 1) * STAGE_UNITS);
        multiply_stage();
        barrier();
    }

    EACH(n, THREAD_TILE_N) {
        const uint column = coord.tile * TILE_N + 4 * (thread_n + n / 4 * THREADS_N) + n % 4;
        const ColumnInfo info = column_of_split(columns().at[column], column, coord.split);
        EACH(m, THREAD_TILE_M) {
            const uint row = coord.first_row + 4 * (thread_m + m / 4 * THREADS_M) + m % 4;
            store_result(info, row, acc[m][n], ROW_EXPONENT(row));
        }
    }
}
