#version 460
// The classic shared-memory GEMM, for devices without tensor cores: TILE_M rows by TILE_N tokens
// per workgroup, on activations that an earlier pass has converted.
//
// A stage is STAGE_UNITS units of k. The workgroup dequantizes a stage's weights and copies its
// activations to shared memory, where line i holds word i of every row or token. Each thread then
// updates its THREAD_TILE_M by THREAD_TILE_N accumulators, while the next stage's loads are in
// flight.
//
// A warp (32 consecutive threads) is laid out with WARP_THREADS_M threads along m. A squarer layout
// reads fewer distinct words of shared memory at once, though on an H100 it makes no difference.
//
// A word is one float or, with ARITHMETIC_F16, two halves that are scaled by a power of 2 per row or
// token. Their sums are flushed to f32 after each stage, which is up to 32 products in each half.
//
// There is no variant with 8-bit dot products. To hold precision fast on SmolLM2 and GPT-2, it
// needs a second pass over the low bytes in 54% to 99% of a warp's groups, and halves cost less.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/operands.glsl"
#if ARITHMETIC == ARITHMETIC_F16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define USES_HALVES
#endif

#define THREAD_TILE_M SUBTILE_M
#define THREAD_TILE_N SUBTILE_N

// With more threads than records in a stage, each decodes a part of one.
const uint STAGE_RECORDS = AT_LEAST_1(TILE_M / 2 * STAGE_UNITS);
const uint REG_RECORDS = CEIL_DIV(STAGE_RECORDS, THREADS);
const uint PARTS = THREADS / STAGE_RECORDS > 4 ? 4 : AT_LEAST_1(THREADS / STAGE_RECORDS);
#include "format/decode.glsl"

const uint UNIT_WORDS = ARITHMETIC == ARITHMETIC_F16 ? 16 : 32;
const uint GROUP_WORDS = UNIT_WORDS / 2;
const uint STAGE_WORDS = STAGE_UNITS * UNIT_WORDS;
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

#ifdef USES_HALVES
#include "format/halves.glsl"

f16vec2 partial[4 * VECS_M][4 * VECS_N];
vec2 row_scales[REG_RECORDS];

// Both operands are below 2^5, so that 32 products stay below 2^16. Activations and codes are first
// scaled as for the tensor cores, which keeps the scales of small blocks from being subnormal.
const int PRODUCT_HEADROOM = 5;
const int SHIFT = HALF_HEADROOM - PRODUCT_HEADROOM;
#define ROW_EXPONENT(row) (row_exponent(matrix, row) - PRODUCT_HEADROOM + SHIFT)

uint shifted(uint word)
{
    precise const f16vec2 two = unpackFloat2x16(word) * f16vec2(1.0 / float(1 << SHIFT));
    return packFloat2x16(two);
}

// Words 4 * vec to 4 * vec + 3 of a row's unit.
uvec4 weight_words(uint record, uint row, uint vec)
{
    const float row_scale = row_scales[record][row];
    if (FAMILY == FAMILY_FLOAT)
        return float_pairs(record, row, vec, row_scale);
    uvec4 words = quantized_pairs(record, row, vec, half_group(record, row, vec / 2, row_scale));
    EACH(i, 4) words[i] = shifted(words[i]);
    return words;
}

void multiply_add(uint m, uint n, uint w, uint x)
{
    partial[m][n] = fma(unpackFloat2x16(w), unpackFloat2x16(x), partial[m][n]);
}
#else
#define ROW_EXPONENT(row) 0

uint shifted(uint word) { return word; }

uvec4 weight_words(uint record, uint row, uint vec)
{
    const Group group = group_of(record, row, vec / 4, block_halves(record, row));
    return floatBitsToUint(quad_weights(record, row, vec, group));
}

void multiply_add(uint m, uint n, uint w, uint x)
{
    precise const float sum = fma(uintBitsToFloat(w), uintBitsToFloat(x), acc[m][n]);
    acc[m][n] = sum;
}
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
    const uint column_bytes = 4 * step_count() * UNIT_WORDS * 4;
    EACH(j, X_LOADS) {
        const uint i = (j * THREADS + gl_LocalInvocationID.x) % STAGE_X_VECS;
        const uint64_t start =
            activations_at() + uint64_t(coord.tile * TILE_N + i % TILE_N) * column_bytes;
        x_regs[j] = Words4(start + first_unit * (UNIT_WORDS * 4)).at[i / TILE_N];
    }
}

void put_pair(DecodeTask task, uint word, uvec2 rows)
{
    EACH(row, 2)
        w_shared[task.unit * UNIT_WORDS + word][task.pair / 2][task.pair % 2 * 2 + row] =
            rows[row];
}

// `part` must be a constant, because it indexes registers. fetch_floats() loads any part into the
// registers of part 0.
void stage_part(uint record, DecodeTask task, uint part)
{
    const uint count = UNIT_WORDS / PARTS;
    EACH(vec, count / 4) {
        const uvec4 words[2] = {weight_words(record, 0, part * count / 4 + vec),
                                weight_words(record, 1, part * count / 4 + vec)};
        EACH(i, 4) put_pair(task, task.part * count + 4 * vec + i, uvec2(words[0][i], words[1][i]));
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
                x_shared[i / TILE_N * 4 + word][i % TILE_N / 4][i % 4] = shifted(x_regs[j][word]);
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

void multiply_stage()
{
#ifdef USES_HALVES
    EACH(m, THREAD_TILE_M) EACH(n, THREAD_TILE_N) partial[m][n] = f16vec2(0);
#endif
    [[dont_unroll]] for (uint group = 0; group < 2 * STAGE_UNITS; group++) {
        EACH(i, GROUP_WORDS) {
            uint w[4 * VECS_M], x[4 * VECS_N];
            EACH(m, THREAD_TILE_M) w[m] = w_word(group * GROUP_WORDS + i, m);
            EACH(n, THREAD_TILE_N) x[n] = x_word(group * GROUP_WORDS + i, n);
            EACH(m, THREAD_TILE_M) EACH(n, THREAD_TILE_N) multiply_add(m, n, w[m], x[n]);
        }
    }
#ifdef USES_HALVES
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
#ifdef USES_HALVES
    EACH(record, REG_RECORDS) EACH(row, 2)
        row_scales[record][row] =
            power_of_2((FAMILY == FAMILY_FLOAT ? PRODUCT_HEADROOM : HALF_HEADROOM) -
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
