#include "product.h"

#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>

/* With fewer rows, |ref| is small by chance too often to be a denominator. */
#define ROWS_FOR_RELATIVE_ERROR 32

/* Independent sums, which the compiler may keep in vector registers. */
#define LANES 4

static void fill_activations(struct source *x, uint64_t seed)
{
    x->data = must_alloc(shape_elements(x->shape), sizeof(float));
    generate_activations(shape_elements(x->shape), seed, x->data);
}

struct problem problem_mul_mat(const struct matrices *w, uint64_t n, uint64_t b, uint64_t c,
                               uint64_t seed)
{
    struct problem problem = {
        .w = w,
        .src[SRC_X] = {QMAT_TYPE_F32, {w->shape[0], n, b, c}, .token_dim = 1},
        .dst_shape = {w->shape[1], n, b, c},
        .dst_token_dim = 1,
    };
    fill_activations(&problem.src[SRC_X], seed);
    return problem;
}

static void vary_ids(const struct problem *problem, size_t op, void *ids)
{
    const uint64_t *shape = problem->src[SRC_IDS].shape;
    generate_ids(problem->w->shape[2], shape[0], shape[1], ~(uint64_t) op, ids);
}

struct problem problem_mul_mat_id(const struct matrices *w, uint64_t n, uint64_t used,
                                  uint64_t x_used, uint64_t seed)
{
    struct problem problem = {
        .w = w,
        .src[SRC_X] = {QMAT_TYPE_F32, {w->shape[0], x_used, n, 1}, .token_dim = 2},
        .src[SRC_IDS] = {QMAT_TYPE_I32, {used, n, 1, 1}, .token_dim = 1, .vary = vary_ids},
        .dst_shape = {w->shape[1], used, n, 1},
        .dst_token_dim = 2,
    };
    fill_activations(&problem.src[SRC_X], seed);
    problem.src[SRC_IDS].data = must_alloc(used * n, sizeof(int32_t));
    generate_ids(w->shape[2], used, n, seed, problem.src[SRC_IDS].data);
    return problem;
}

/* The matrix that a column of the result comes from, or -1 for an id out of range. */
static int64_t matrix_of(const struct problem *problem, uint64_t column)
{
    const uint64_t *w = problem->w->shape;
    const uint64_t *y = problem->dst_shape;
    const int32_t *ids = problem->src[SRC_IDS].data;
    if (ids) {
        int32_t id = ids[column];
        return id >= 0 && (uint64_t) id < w[2] ? id : -1;
    }
    uint64_t b = column / y[1] % y[2];
    uint64_t c = column / y[1] / y[2];
    return (int64_t) (c / (y[3] / w[3]) * w[2] + b / (y[2] / w[2]));
}

/* The activations that it comes from. */
static const float *activations_of(const struct problem *problem, uint64_t column)
{
    /* For mul_mat, x and y have the same second length, so this is the column's own index. */
    uint64_t x_length = problem->src[SRC_X].shape[1];
    uint64_t y_length = problem->dst_shape[1];
    uint64_t row = column / y_length * x_length + column % y_length % x_length;
    return (const float *) problem->src[SRC_X].data + row * problem->src[SRC_X].shape[0];
}

double product_flops(const struct problem *problem)
{
    const uint64_t *w = problem->w->shape;
    return 2.0 * (double) w[0] * (double) w[1] * (double) shape_rows(problem->dst_shape);
}

uint64_t product_weight_bytes(const struct problem *problem)
{
    const struct matrices *w = problem->w;
    if (!problem->src[SRC_IDS].data)
        return matrices_bytes(w);
    bool *seen = must_alloc(w->shape[2], sizeof *seen);
    uint64_t experts = 0;
    for (uint64_t column = 0; column < shape_rows(problem->dst_shape); column++) {
        int64_t expert = matrix_of(problem, column);
        if (expert >= 0 && !seen[expert]) {
            seen[expert] = true;
            experts++;
        }
    }
    free(seen);
    return experts * w->shape[1] * type_bytes(w->type, w->shape[0]);
}

/* A column of the reference while it is computed. */
struct column_sums {
    struct reference_column column;
    int64_t matrix;
    double term_squares;  /* the sum of all squared terms */
    double bound_squares; /* the squared norm of |W|.|x| */
};

static int by_matrix(const void *a, const void *b)
{
    const struct column_sums *left = a;
    const struct column_sums *right = b;
    if (left->matrix != right->matrix)
        return left->matrix < right->matrix ? -1 : 1;
    return left->column.index < right->column.index ? -1 : 1;
}

static void add_row(struct column_sums *sums, uint64_t slot, const float *w, const float *x,
                    uint64_t k)
{
    double sum[LANES] = {0};
    double bound[LANES] = {0};
    double squares[LANES] = {0};
    uint64_t at = 0;
    for (; at + LANES <= k; at += LANES) {
        for (int lane = 0; lane < LANES; lane++) {
            double term = (double) w[at + lane] * x[at + lane];
            sum[lane] += term;
            bound[lane] += fabs(term);
            squares[lane] += term * term;
        }
    }
    double row_bound = 0;
    for (; at < k; at++) {
        double term = (double) w[at] * x[at];
        sums->column.values[slot] += term;
        row_bound += fabs(term);
        sums->term_squares += term * term;
    }
    for (int lane = 0; lane < LANES; lane++) {
        sums->column.values[slot] += sum[lane];
        row_bound += bound[lane];
        sums->term_squares += squares[lane];
    }
    sums->bound_squares += row_bound * row_bound;
}

/* The columns are sorted by matrix, so that each row of weights is decoded once. */
static void add_rows(const struct reference *reference, struct column_sums *sums)
{
    const struct matrices *w = reference->problem->w;
    uint64_t k = w->shape[0];
    uint64_t row_bytes = type_bytes(w->type, k);
    float *decoded = must_alloc(k, sizeof *decoded);
    for (uint64_t slot = 0; slot < reference->row_count; slot++) {
        int64_t matrix = -1;
        for (uint64_t i = 0; i < reference->column_count; i++) {
            if (sums[i].matrix < 0)
                continue;
            if (sums[i].matrix != matrix) {
                matrix = sums[i].matrix;
                uint64_t row = (uint64_t) matrix * w->shape[1] + reference->rows[slot];
                qmat_decode(w->type, (const uint8_t *) w->blocks + row * row_bytes, k, decoded);
            }
            add_row(&sums[i], slot, decoded,
                    activations_of(reference->problem, sums[i].column.index), k);
        }
    }
    free(decoded);
}

static double error_denominator(const struct reference *reference, const struct column_sums *sums)
{
    double squares = 0;
    for (uint64_t slot = 0; slot < reference->row_count; slot++)
        squares += sums->column.values[slot] * sums->column.values[slot];
    bool cancels = sqrt(squares) < sqrt(sums->term_squares) / 2 ||
                   reference->problem->dst_shape[0] < ROWS_FOR_RELATIVE_ERROR;
    return sqrt(cancels ? sums->bound_squares : squares);
}

static bool reads_non_finite(const struct problem *problem, uint64_t column)
{
    const float *x = activations_of(problem, column);
    for (uint64_t i = 0; i < problem->src[SRC_X].shape[0]; i++) {
        if (!isfinite(x[i]))
            return matrix_of(problem, column) >= 0;
    }
    return false;
}

struct reference *product_reference(const struct problem *problem, uint64_t budget)
{
    struct reference *reference = reference_create(problem, budget / MAX(problem->w->shape[0], 1));
    for (uint64_t column = 0; column < shape_rows(problem->dst_shape); column++)
        reference->not_finite[column] = reads_non_finite(problem, column);

    struct column_sums *sums = must_alloc(reference->column_count, sizeof *sums);
    for (uint64_t i = 0; i < reference->column_count; i++) {
        sums[i].column = reference->columns[i];
        sums[i].matrix = matrix_of(problem, sums[i].column.index);
    }
    qsort(sums, reference->column_count, sizeof *sums, by_matrix);
    add_rows(reference, sums);
    for (uint64_t i = 0; i < reference->column_count; i++) {
        reference->columns[i] = sums[i].column;
        reference->columns[i].norm = error_denominator(reference, &sums[i]);
    }
    free(sums);
    return reference;
}
