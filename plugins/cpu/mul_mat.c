/* mul_mat and mul_mat_id differ only in which matrix a result vector comes from. Both run as three
 * steps: convert the activations, sort the result vectors by their matrix, and share out the rows
 * of each matrix among the threads. So a matrix is decoded once for up to CPU_MAX_VECTORS vectors,
 * whether broadcasting or routing brought them to it.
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
    LEAST_EXPONENT = -32,
    GREATEST_EXPONENT = 64,
    FLOATS_PER_ITEM = 1 << 16, /* converting fewer is not worth waking a thread */
    FEW_VECTORS = 8,           /* with no more than these, decoded rows are hardly reused, */
    FEW_ROWS = 4,              /* so only as many are taken as the first-level cache holds */
};

struct mul_mat {
    enum qmat_op_kind kind;
    struct qmat_operand w, x, y, ids;
};

/* Products that share a matrix. */
struct batch {
    const char *matrix;
    size_t first, count;
};

/* One run of an op, with its arrays in the list's scratch memory. */
struct run {
    const struct mul_mat *op;
    float *x;
    double *x_scale;
    size_t *next_product; /* for each matrix */
    struct cpu_product *products;
    struct batch *batches;
    size_t batch_count;
    size_t rows_per_item;
};

struct position {
    uint64_t i1, i2, i3;
};

static uint64_t count_vectors(const struct qmat_operand *tensor)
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

static struct position position_of(const struct qmat_operand *tensor, uint64_t vector)
{
    uint64_t outer = vector / tensor->shape[1];
    return (struct position){vector % tensor->shape[1], outer % tensor->shape[2],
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
    uint64_t vectors = count_vectors(&op->x), products = count_vectors(&op->y);
    uint64_t batches = count_matrices(op) + products / CPU_MAX_VECTORS;
    uint64_t used = 0;
    run->x = take(scratch, &used, vectors * padded_k(op) * sizeof(*run->x));
    run->x_scale = take(scratch, &used, vectors * sizeof(*run->x_scale));
    run->products = take(scratch, &used, products * sizeof(*run->products));
    run->batches = take(scratch, &used, batches * sizeof(*run->batches));
    run->next_product = take(scratch, &used, count_matrices(op) * sizeof(*run->next_product));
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
    int excess = exponent - MIN(MAX(exponent, LEAST_EXPONENT), GREATEST_EXPONENT);
    if (excess) {
        float factor = ldexpf(1, -excess);
        for (size_t i = 0; i < k; i++)
            x[i] *= factor;
    }
    return ldexp(1, excess);
}

static size_t vectors_per_item(const struct mul_mat *op)
{
    return howmany(FLOATS_PER_ITEM, padded_k(op));
}

static void convert_vectors(const void *data, size_t item)
{
    const struct run *run = data;
    const struct qmat_operand *x = &run->op->x;
    size_t k = x->shape[0], padded = padded_k(run->op), share = vectors_per_item(run->op);
    size_t end = MIN((item + 1) * share, count_vectors(x));

    for (size_t vector = item * share; vector < end; vector++) {
        struct position at = position_of(x, vector);
        float *converted = run->x + vector * padded;
        qmat_decode(x->type, cpu_row(x, at.i1, at.i2, at.i3), k, converted);
        memset(converted + k, 0, (padded - k) * sizeof(float));
        run->x_scale[vector] = bring_into_range(converted, k);
    }
}

/* The matrix of a result vector. An expert that does not exist gives a number past the last. */
static uint64_t matrix_of(const struct mul_mat *op, struct position at)
{
    if (op->kind == QMAT_OP_MUL_MAT_ID)
        return ((const uint32_t *) cpu_row(&op->ids, at.i2, 0, 0))[at.i1];
    uint64_t i2 = at.i2 / (op->y.shape[2] / op->w.shape[2]);
    uint64_t i3 = at.i3 / (op->y.shape[3] / op->w.shape[3]);
    return i3 * op->w.shape[2] + i2;
}

/* Gives each matrix its range of the products, cut into batches. */
static void plan_batches(struct run *run)
{
    const struct mul_mat *op = run->op;
    size_t matrices = count_matrices(op), *uses = run->next_product;
    memset(uses, 0, matrices * sizeof(*uses));
    for (size_t result = 0; result < count_vectors(&op->y); result++) {
        uint64_t matrix = matrix_of(op, position_of(&op->y, result));
        if (matrix < matrices)
            uses[matrix]++;
    }

    size_t first = 0, largest = 0;
    for (size_t matrix = 0; matrix < matrices; matrix++) {
        const char *start = cpu_row(&op->w, 0, matrix % op->w.shape[2], matrix / op->w.shape[2]);
        size_t count = uses[matrix];
        for (size_t done = 0; done < count; done += CPU_MAX_VECTORS)
            run->batches[run->batch_count++] =
                (struct batch){start, first + done, MIN(count - done, CPU_MAX_VECTORS)};
        run->next_product[matrix] = first;
        first += count;
        largest = MAX(largest, count);
    }
    run->rows_per_item = largest <= FEW_VECTORS ? FEW_ROWS : CPU_MAX_ROWS;
}

static void fill_batches(const struct run *run)
{
    const struct mul_mat *op = run->op;
    for (size_t result = 0; result < count_vectors(&op->y); result++) {
        struct position at = position_of(&op->y, result);
        float *y = cpu_row(&op->y, at.i1, at.i2, at.i3);
        uint64_t matrix = matrix_of(op, at);
        if (matrix >= count_matrices(op)) {
            memset(y, 0, op->y.shape[0] * sizeof(*y));
            continue;
        }
        size_t vector = (at.i3 * op->x.shape[2] + at.i2) * op->x.shape[1] + at.i1 % op->x.shape[1];
        run->products[run->next_product[matrix]++] =
            (struct cpu_product){run->x + vector * padded_k(op), run->x_scale[vector], y};
    }
}

static size_t items_per_batch(const struct run *run)
{
    return howmany(run->op->w.shape[1], run->rows_per_item);
}

static void multiply_rows(const void *data, size_t item)
{
    const struct run *run = data;
    const struct qmat_operand *w = &run->op->w;
    const struct batch *batch = &run->batches[item / items_per_batch(run)];
    size_t first = item % items_per_batch(run) * run->rows_per_item;
    struct cpu_rows rows = {
        .type = w->type,
        .k = w->shape[0],
        .matrix = batch->matrix,
        .stride = w->stride[1],
        .first = first,
        .count = MIN(run->rows_per_item, w->shape[1] - first),
    };
    cpu_multiply(&rows, run->products + batch->first, batch->count);
}

static void run_mul_mat(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    const struct mul_mat *op = arguments;
    struct run run = {.op = op};
    lay_out(&run, scratch);
    cpu_pool_for(pool, howmany(count_vectors(&op->x), vectors_per_item(op)), convert_vectors, &run);
    plan_batches(&run);
    fill_batches(&run);
    cpu_pool_for(pool, run.batch_count * items_per_batch(&run), multiply_rows, &run);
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
