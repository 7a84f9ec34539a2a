/* mul_mat and mul_mat_id differ only in which matrix a token uses. Both run in three steps: convert
 * the activations to f32, sort the tokens by matrix, and divide the rows of each matrix among the
 * threads. So a matrix is decoded once for up to CPU_MAX_TOKENS tokens, whether broadcasting or
 * routing brought them to it. For mul_mat_id, each column of y counts as a token.
 */
#include "mul_mat.h"

#include "kernel.h"
#include "runtimes/cpu/memory.h"
#include "runtimes/cpu/queue.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* Activations are brought between these powers of two, where their sums neither overflow nor
     * lose bits to underflow. */
    MIN_EXPONENT = -32,
    MAX_EXPONENT = 64,
    FLOATS_PER_TASK = 1 << 16, /* converting fewer is not worth waking a thread */
    /* A small batch hardly reuses decoded rows, so a task takes only as many as fit in L1. */
    SMALL_BATCH = 8,
    SMALL_BATCH_ROWS = 4,
};

struct mul_mat {
    enum qmat_op_kind kind;
    struct qmat_operand w, x, y, ids;
};

/* Tokens that share a matrix. */
struct batch {
    const char *matrix;
    size_t first, count;
};

/* One run of an op, with its arrays in the list's scratch memory. */
struct run {
    const struct mul_mat *op;
    float *x;
    double *x_scale;
    size_t *next_token; /* for each matrix */
    struct cpu_token *tokens;
    struct batch *batches;
    size_t batch_count;
    size_t rows_per_task;
};

struct position {
    uint64_t i1, i2, i3;
};

static uint64_t count_tokens(const struct qmat_operand *tensor)
{
    return tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

static uint64_t count_matrices(const struct mul_mat *op)
{
    return op->w.shape[2] * op->w.shape[3];
}

static uint64_t padded_k(const struct mul_mat *op)
{
    return roundup(MAX(op->x.shape[0], 1), CPU_LANES);
}

static struct position position_of(const struct qmat_operand *tensor, uint64_t token)
{
    uint64_t outer = token / tensor->shape[1];
    return (struct position){token % tensor->shape[1], outer % tensor->shape[2],
                             outer / tensor->shape[2]};
}

static void *take(char *scratch, uint64_t *used, uint64_t bytes)
{
    void *part = scratch ? scratch + *used : NULL;
    *used += bytes;
    return part;
}

/* Points the arrays into `scratch`, which may be NULL, and returns the bytes that they need. */
static uint64_t lay_out(struct run *run, char *scratch)
{
    const struct mul_mat *op = run->op;
    uint64_t x_tokens = count_tokens(&op->x), tokens = count_tokens(&op->y);
    uint64_t batches = count_matrices(op) + tokens / CPU_MAX_TOKENS;
    uint64_t used = 0;
    run->x = take(scratch, &used, x_tokens * padded_k(op) * sizeof(*run->x));
    run->x_scale = take(scratch, &used, x_tokens * sizeof(*run->x_scale));
    run->tokens = take(scratch, &used, tokens * sizeof(*run->tokens));
    run->batches = take(scratch, &used, batches * sizeof(*run->batches));
    run->next_token = take(scratch, &used, count_matrices(op) * sizeof(*run->next_token));
    return used;
}

/* Scales by a power of two, and returns the factor that undoes it. */
static double bring_into_range(float *x, size_t k)
{
    float largest = 0;
    for (size_t i = 0; i < k; i++)
        largest = MAX(largest, fabsf(x[i]));
    if (largest == 0 || !isfinite(largest))
        return 1;

    int exponent = ilogbf(largest);
    int excess = exponent - MIN(MAX(exponent, MIN_EXPONENT), MAX_EXPONENT);
    if (excess) {
        float factor = ldexpf(1, -excess);
        for (size_t i = 0; i < k; i++)
            x[i] *= factor;
    }
    return ldexp(1, excess);
}

static size_t tokens_per_task(const struct mul_mat *op)
{
    return howmany(FLOATS_PER_TASK, padded_k(op));
}

static void convert_tokens(const void *data, size_t task)
{
    const struct run *run = data;
    const struct qmat_operand *x = &run->op->x;
    size_t k = x->shape[0], padded = padded_k(run->op), per_task = tokens_per_task(run->op);
    size_t end = MIN((task + 1) * per_task, count_tokens(x));

    for (size_t token = task * per_task; token < end; token++) {
        struct position at = position_of(x, token);
        float *converted = run->x + token * padded;
        qmat_decode(x->type, cpu_row(x, at.i1, at.i2, at.i3), k, converted);
        memset(converted + k, 0, (padded - k) * sizeof(float));
        run->x_scale[token] = bring_into_range(converted, k);
    }
}

/* The matrix of a column of y. An expert that does not exist gives a number past the last. */
static uint64_t matrix_of(const struct mul_mat *op, struct position at)
{
    if (op->kind == QMAT_OP_MUL_MAT_ID)
        return ((const uint32_t *) cpu_row(&op->ids, at.i2, 0, 0))[at.i1];
    uint64_t i2 = at.i2 / (op->y.shape[2] / op->w.shape[2]);
    uint64_t i3 = at.i3 / (op->y.shape[3] / op->w.shape[3]);
    return i3 * op->w.shape[2] + i2;
}

/* Gives each matrix its range of the tokens, cut into batches. */
static void plan_batches(struct run *run)
{
    const struct mul_mat *op = run->op;
    size_t matrices = count_matrices(op), *uses = run->next_token;
    memset(uses, 0, matrices * sizeof(*uses));
    for (size_t result = 0; result < count_tokens(&op->y); result++) {
        uint64_t matrix = matrix_of(op, position_of(&op->y, result));
        if (matrix < matrices)
            uses[matrix]++;
    }

    size_t first = 0, largest = 0;
    for (size_t matrix = 0; matrix < matrices; matrix++) {
        const char *start = cpu_row(&op->w, 0, matrix % op->w.shape[2], matrix / op->w.shape[2]);
        size_t count = uses[matrix];
        for (size_t done = 0; done < count; done += CPU_MAX_TOKENS)
            run->batches[run->batch_count++] =
                (struct batch){start, first + done, MIN(count - done, CPU_MAX_TOKENS)};
        run->next_token[matrix] = first;
        first += count;
        largest = MAX(largest, count);
    }
    run->rows_per_task = largest <= SMALL_BATCH ? SMALL_BATCH_ROWS : CPU_MAX_ROWS;
}

static void fill_batches(const struct run *run)
{
    const struct mul_mat *op = run->op;
    for (size_t result = 0; result < count_tokens(&op->y); result++) {
        struct position at = position_of(&op->y, result);
        float *y = cpu_row(&op->y, at.i1, at.i2, at.i3);
        uint64_t matrix = matrix_of(op, at);
        if (matrix >= count_matrices(op)) {
            memset(y, 0, op->y.shape[0] * sizeof(*y));
            continue;
        }
        size_t token = (at.i3 * op->x.shape[2] + at.i2) * op->x.shape[1] + at.i1 % op->x.shape[1];
        run->tokens[run->next_token[matrix]++] =
            (struct cpu_token){run->x + token * padded_k(op), run->x_scale[token], y};
    }
}

static size_t tasks_per_batch(const struct run *run)
{
    return howmany(run->op->w.shape[1], run->rows_per_task);
}

static void multiply_rows(const void *data, size_t task)
{
    const struct run *run = data;
    const struct qmat_operand *w = &run->op->w;
    const struct batch *batch = &run->batches[task / tasks_per_batch(run)];
    size_t first = task % tasks_per_batch(run) * run->rows_per_task;
    struct cpu_rows rows = {
        .type = w->type,
        .k = w->shape[0],
        .matrix = batch->matrix,
        .stride = w->stride[1],
        .first = first,
        .count = MIN(run->rows_per_task, w->shape[1] - first),
    };
    cpu_multiply(&rows, run->tokens + batch->first, batch->count);
}

static void run_mul_mat(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    const struct mul_mat *op = arguments;
    struct run run = {.op = op};
    lay_out(&run, scratch);
    cpu_pool_for(pool, howmany(count_tokens(&op->x), tokens_per_task(op)), convert_tokens, &run);
    plan_batches(&run);
    fill_batches(&run);
    cpu_pool_for(pool, run.batch_count * tasks_per_batch(&run), multiply_rows, &run);
}

enum qmat_status cpu_record_mul_mat(const struct qmat_impl *impl, void *list,
                                    const struct qmat_op *op)
{
    (void) impl;
    struct mul_mat copy = {.kind = op->kind, .w = *op->w, .x = *op->x, .y = *op->y};
    if (op->ids)
        copy.ids = *op->ids;
    uint64_t scratch_bytes = lay_out(&(struct run){.op = &copy}, NULL);
    return cpu_list_add(list, run_mul_mat, &copy, sizeof(copy), scratch_bytes);
}
