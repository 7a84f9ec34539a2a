#version 460
// TILE_M rows times TILE_N encoded vectors, through shared memory.
//
// For each STAGE_UNITS units of k, the workgroup decodes its weights and copies its activations to
// shared memory, a line of all rows or all vectors for each word. Each thread then adds to OWN_M by
// OWN_N sums in registers, while the loads for the next stage are in flight.
//
// Thirty-two neighbouring threads form a patch that is WARP_M threads high. A squarer patch reads
// fewer different words of shared memory at once.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/vectors.glsl"
#include "mul_mat/simt/arithmetic.glsl"

// With more threads than records in a stage, each decodes a part of one.
const uint STAGE_RECORDS = AT_LEAST_1(TILE_M / 2 * STAGE_UNITS);
const uint HELD = CEIL_DIV(STAGE_RECORDS, THREADS);
const uint PARTS = THREADS / STAGE_RECORDS > 4 ? 4 : AT_LEAST_1(THREADS / STAGE_RECORDS);
#include "mul_mat/simt/weight_words.glsl"

const uint STAGE_WORDS = STAGE_UNITS * KEPT_WORDS;
const uint STAGE_VECTORS = STAGE_WORDS / 4 * TILE_N;
const uint X_HELD = CEIL_DIV(STAGE_VECTORS, THREADS);
const uint THREADS_M = AT_LEAST_1(TILE_M / OWN_M), THREADS_N = AT_LEAST_1(TILE_N / OWN_N);
const uint FOURS_M = AT_LEAST_1(OWN_M / 4), FOURS_N = AT_LEAST_1(OWN_N / 4);

shared uvec4 w_lines[STAGE_WORDS][AT_LEAST_1(TILE_M / 4)];
shared uvec4 x_lines[STAGE_WORDS][AT_LEAST_1(TILE_N / 4)];

uint thread_m, thread_n; // a thread's rows and vectors come in fours, THREADS_M or THREADS_N apart
uvec4 x_held[X_HELD];
float sums[4 * FOURS_M][4 * FOURS_N];

#if ARITHMETIC == ARITHMETIC_HALVES
Partial partial[4 * FOURS_M][4 * FOURS_N];

// to_halves.comp scales vectors for the tensor cores, whose sums have more room.
const int X_SHIFT = HALF_HEADROOM - PRODUCT_HEADROOM;
#define X_WORD(word) packFloat2x16(unpackFloat2x16(word) * f16vec2(1.0 / float(1 << X_SHIFT)))
#define ROW_EXPONENT(row) (row_exponent(matrix, row) - PRODUCT_HEADROOM + X_SHIFT)
#else
#define X_WORD(word) word
#define ROW_EXPONENT(row) 0
#endif

struct Job {
    uint pair, unit, part;
};

Job job_of(uint record)
{
    const uint i = record * THREADS + gl_LocalInvocationID.x;
    return Job(i % AT_LEAST_1(TILE_M / 2), i % STAGE_RECORDS / AT_LEAST_1(TILE_M / 2), i / STAGE_RECORDS);
}

void fetch(uint64_t matrix, Share share, uint first_unit)
{
    EACH(record, HELD) {
        const Job job = job_of(record);
        const Rows rows = rows_at(matrix, share.first_row + job.pair / 8 * PANEL_ROWS, job.pair % 8 * 2);
        const uint unit = first_unit + job.unit;
        if (FAMILY == FAMILY_FLOAT)
            fetch_floats(record, rows, unit / 4, unit % 4, job.part % PARTS, PARTS);
        else
            fetch_record(record, rows, unit / 4, unit % 4, true);
    }
    const uint slot_bytes = 4 * step_count() * KEPT_WORDS * 4;
    EACH(j, X_HELD) {
        const uint i = (j * THREADS + gl_LocalInvocationID.x) % STAGE_VECTORS;
        const uint64_t slot = vectors_at() + uint64_t(share.tile * TILE_N + i % TILE_N) * slot_bytes;
        x_held[j] = Words4(slot + first_unit * (KEPT_WORDS * 4)).at[i / TILE_N];
    }
}

void put_pair(Job job, uint word, uvec2 rows)
{
    EACH(row, 2) w_lines[job.unit * KEPT_WORDS + word][job.pair / 2][job.pair % 2 * 2 + row] = rows[row];
}

// `part` is a constant, as it indexes registers. Floats were fetched as if theirs were part 0.
void stage_part(uint record, Job job, uint part)
{
    const uint count = UNIT_WORDS / PARTS;
    EACH(four, CEIL_DIV(count, 4)) {
        const uint word = part * count + 4 * four;
        const uint which = word / GROUP_WORDS;
        const Group upper = word_group(record, 0, which, block_halves(record, 0));
        const Group lower = word_group(record, 1, which, block_halves(record, 1));
        const uvec4 words[2] = {weight_words(record, 0, word / 4, upper), weight_words(record, 1, word / 4, lower)};
        EACH(i, min(count, 4))
            put_pair(job, job.part * count + 4 * four + i, uvec2(words[0][word % 4 + i], words[1][word % 4 + i]));
        if (HAS_FACTORS && word % GROUP_WORDS == 0) {
            put_pair(job, UNIT_WORDS + 2 * which, floatBitsToUint(vec2(upper.scale, lower.scale)));
            if (HAS_OFFSET)
                put_pair(job, UNIT_WORDS + 2 * which + 1, floatBitsToUint(vec2(upper.offset, lower.offset)));
        }
    }
}

void stage()
{
    EACH(record, HELD) {
        const Job job = job_of(record);
        EACH(part, FAMILY == FAMILY_FLOAT ? 1 : PARTS)
            if (FAMILY == FAMILY_FLOAT ? job.part < PARTS : job.part == part)
                stage_part(record, job, part);
    }
    EACH(j, X_HELD) {
        const uint i = j * THREADS + gl_LocalInvocationID.x;
        if (STAGE_VECTORS % THREADS == 0 || i < STAGE_VECTORS)
            EACH(word, 4) x_lines[i / TILE_N * 4 + word][i % TILE_N / 4][i % 4] = X_WORD(x_held[j][word]);
    }
}

uint w_word(uint line, uint m)
{
    const uvec4 four = w_lines[line][thread_m + m / 4 * THREADS_M];
    return four[m % 4];
}

uint x_word(uint line, uint n)
{
    const uvec4 four = x_lines[line][thread_n + n / 4 * THREADS_N];
    return four[n % 4];
}

void multiply_group(uint unit, uint which)
{
    const uint first = unit * KEPT_WORDS + which * GROUP_WORDS;
#if ARITHMETIC == ARITHMETIC_F32
#define partial sums
#elif ARITHMETIC != ARITHMETIC_HALVES
    const uint line = unit * KEPT_WORDS + UNIT_WORDS + 2 * which;
    uvec2 x_factors[4 * FOURS_N];
    Partial partial[4 * FOURS_M][4 * FOURS_N];
    EACH(n, OWN_N) x_factors[n] = uvec2(x_word(line, n), x_word(line + 1, n));
    EACH(m, OWN_M) EACH(n, OWN_N) partial[m][n] = empty_partial(x_factors[n]);
#endif
    EACH(i, GROUP_WORDS) {
        uint w[4 * FOURS_M], x[4 * FOURS_N];
        EACH(m, OWN_M) w[m] = w_word(first + i, m);
        EACH(n, OWN_N) x[n] = x_word(first + i, n);
        EACH(m, OWN_M) EACH(n, OWN_N) partial[m][n] = multiply_add(w[m], x[n], i, partial[m][n]);
    }
#if ARITHMETIC != ARITHMETIC_F32 && ARITHMETIC != ARITHMETIC_HALVES
    EACH(m, OWN_M) {
        const vec2 w = uintBitsToFloat(uvec2(w_word(line, m), w_word(line + 1, m)));
        EACH(n, OWN_N) sums[m][n] = flush(partial[m][n], w, x_factors[n], sums[m][n]);
    }
#endif
}

void multiply_stage()
{
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(m, OWN_M) EACH(n, OWN_N) partial[m][n] = Partial(0);
#endif
    [[dont_unroll]] for (uint group = 0; group < 2 * STAGE_UNITS; group++)
        multiply_group(group / 2, group % 2);
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(m, OWN_M) EACH(n, OWN_N) sums[m][n] += float(partial[m][n].x) + float(partial[m][n].y);
#endif
}

void main()
{
    const Share share = share_of_workgroup();
    if (share.first_row >= args.m)
        return;
    const uint64_t matrix = matrix_of_tile(share.tile);
    if (matrix == 0)
        return;

    const uint patches_m = AT_LEAST_1(THREADS_M / WARP_M);
    const uint own_patch = gl_LocalInvocationID.x / 32;
    const uint lane = gl_LocalInvocationID.x % 32;
    thread_m = own_patch % patches_m * WARP_M + lane % WARP_M;
    thread_n = own_patch / patches_m * (32 / WARP_M) + lane / WARP_M;
    EACH(m, OWN_M) EACH(n, OWN_N) sums[m][n] = 0;

    const uint stages = CEIL_DIV(unit_count(), STAGE_UNITS);
    const uint first = stages * share.split / SPLITS;
    const uint end = stages * (share.split + 1) / SPLITS;
    fetch(matrix, share, first * STAGE_UNITS);
    load_codebook();
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(record, HELD) EACH(row, 2)
        row_scales[record][row] =
            power_of_2(PRODUCT_HEADROOM - row_exponent(matrix, share.first_row + 2 * job_of(record).pair + row));
#endif
    [[dont_unroll]] for (uint current = first; current < end; current++) {
        stage();
        barrier();
        fetch(matrix, share, min(current + 1, end - 1) * STAGE_UNITS);
        multiply_stage();
        barrier();
    }

    EACH(n, OWN_N) {
        const uint slot = share.tile * TILE_N + 4 * (thread_n + n / 4 * THREADS_N) + n % 4;
        const Column column = column_of_split(columns().at[slot], slot, share.split);
        EACH(m, OWN_M) {
            const uint row = share.first_row + 4 * (thread_m + m / 4 * THREADS_M) + m % 4;
            store_result(column, row, sums[m][n], ROW_EXPONENT(row));
        }
    }
}
