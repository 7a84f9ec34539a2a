/* k is cut into slices. A slice of every row is decoded once, then multiplied by all tokens in
 * tiles whose sums stay in registers. Each lane sums its terms of one slice in f32, and the slices
 * are added in f64, so the error does not grow with k.
 *
 * There is one shape of tile, and ragged edges repeat their last row or token to fill it. Every
 * result thus goes through the same instructions in the same order, which is why its bits depend
 * neither on the batch nor on the number of threads.
 */
#include "kernel.h"

#include <stdalign.h>
#include <string.h>
#include <sys/param.h>

/* The "fma" target brings 256-bit registers too. glibc runs the ifunc resolver before
 * ThreadSanitizer has started, so that build has no clones. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define MULTIVERSIONED __attribute__((target_clones("fma", "default")))
#else
#define MULTIVERSIONED
#endif

enum {
    SLICE = 4 * QMAT_SPAN,
    /* 12 accumulators, 3 tokens and a row fill the 16 vector registers of x86-64. */
    TILE_ROWS = 4,
    TILE_TOKENS = 3,
};

typedef float lanes __attribute__((vector_size(CPU_LANES * sizeof(float)), may_alias));

struct panel {
    /* The extra cache line keeps the rows from all falling into one set of the cache. */
    alignas(sizeof(lanes)) float row[CPU_MAX_ROWS][SLICE + 16];
};

struct tile {
    const lanes *w[TILE_ROWS];
    const lanes *x[TILE_TOKENS];
};

typedef double row_sums[CPU_MAX_ROWS];

static inline float add_lanes(const lanes *sum)
{
    lanes v = *sum;
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}

MULTIVERSIONED
static void add_tile(const struct tile *tile, size_t steps, row_sums *sums, size_t first_row)
{
    lanes sum[TILE_TOKENS][TILE_ROWS] = {0};
    for (size_t step = 0; step < steps; step++) {
#pragma GCC unroll 4
        for (int r = 0; r < TILE_ROWS; r++) {
#pragma GCC unroll 4
            for (int t = 0; t < TILE_TOKENS; t++)
                sum[t][r] += tile->w[r][step] * tile->x[t][step];
        }
    }
#pragma GCC unroll 4
    for (int t = 0; t < TILE_TOKENS; t++) {
#pragma GCC unroll 4
        for (int r = 0; r < TILE_ROWS; r++)
            sums[t][first_row + r] += add_lanes(&sum[t][r]);
    }
}

static void decode_slice(const struct cpu_rows *rows, size_t start, size_t length,
                         struct panel *panel)
{
    const struct qmat_type_info *type = qmat_type_get(rows->type);
    const char *blocks = rows->matrix + start / type->block_weights * type->block_bytes;
    for (size_t r = 0; r < rows->count; r++) {
        qmat_decode(rows->type, blocks + (rows->first + r) * rows->stride, length, panel->row[r]);
        memset(&panel->row[r][length], 0, sizeof(lanes));
    }
}

static void add_slice(const struct cpu_rows *rows, const struct cpu_token *tokens, size_t count,
                      size_t start, row_sums *sums)
{
    struct panel panel;
    size_t length = MIN(SLICE, rows->k - start);
    decode_slice(rows, start, length, &panel);

    for (size_t t = 0; t < count; t += TILE_TOKENS) {
        struct tile tile;
        for (size_t i = 0; i < TILE_TOKENS; i++)
            tile.x[i] = (const lanes *) (tokens[MIN(t + i, count - 1)].x + start);
        for (size_t r = 0; r < rows->count; r += TILE_ROWS) {
            for (size_t i = 0; i < TILE_ROWS; i++)
                tile.w[i] = (const lanes *) panel.row[MIN(r + i, rows->count - 1)];
            add_tile(&tile, howmany(length, CPU_LANES), sums + t, r);
        }
    }
}

void cpu_multiply(const struct cpu_rows *rows, const struct cpu_token *tokens, size_t count)
{
    row_sums sums[CPU_MAX_TOKENS + TILE_TOKENS];
    memset(sums, 0, (count + TILE_TOKENS) * sizeof(row_sums));

    for (size_t start = 0; start < rows->k; start += SLICE)
        add_slice(rows, tokens, count, start, sums);

    for (size_t t = 0; t < count; t++)
        for (size_t r = 0; r < rows->count; r++)
            tokens[t].y[rows->first + r] = (float) (sums[t][r] * tokens[t].scale);
}
