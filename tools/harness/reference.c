#include "reference.h"

#include "generate.h"
#include "util.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A sample is never smaller than this: the error of a few rows says little about the vector's. */
#define LEAST_ROWS 256
#define LEAST_VECTORS 32

/* With fewer rows, |ref| is small by chance too often to be a denominator. */
#define ROWS_FOR_RELATIVE_ERROR 32

/* Independent sums, which the compiler may keep in vector registers. */
#define LANES 4

struct answer {
    uint64_t vector;
    int64_t matrix;
    double *values;       /* one for each sampled row */
    double term_squares;  /* the sum of all squared terms */
    double bound_squares; /* the squared norm of |W|.|x| */
};

struct reference {
    const struct problem *problem;
    uint64_t row_count, answer_count;
    uint64_t *rows;
    struct answer *answers;
    double *values;
    bool *spoiled; /* for every vector of the result: its activations are not all finite */
};

/* One from each of `count` equal parts of the range, at random so as not to keep step with a
 * kernel's tiles. */
static uint64_t *sample(uint64_t total, uint64_t count)
{
    uint64_t *picks = must_alloc(count, sizeof *picks);
    uint64_t state = total;
    for (uint64_t i = 1; i < count; i++) {
        uint64_t first = i * total / count;
        uint64_t end = (i + 1) * total / count;
        picks[i] = i == count - 1 ? total - 1 : first + random_next(&state) % (end - first);
    }
    return picks;
}

static int by_matrix(const void *a, const void *b)
{
    const struct answer *left = a;
    const struct answer *right = b;
    if (left->matrix != right->matrix)
        return left->matrix < right->matrix ? -1 : 1;
    return left->vector < right->vector ? -1 : 1;
}

static void choose_sample(struct reference *reference, uint64_t budget)
{
    const struct problem *problem = reference->problem;
    uint64_t sums = budget / MAX(problem->w->shape[0], 1);
    uint64_t m = problem->y_shape[0];
    uint64_t vectors = shape_rows(problem->y_shape);
    uint64_t rows = MIN(m, MAX(LEAST_ROWS, sums / MAX(vectors, 1)));
    uint64_t count = MIN(vectors, MAX(LEAST_VECTORS, sums / MAX(rows, 1)));

    reference->row_count = rows;
    reference->rows = sample(m, rows);
    reference->answer_count = count;
    reference->answers = must_alloc(count, sizeof *reference->answers);
    reference->values = must_alloc(count * rows, sizeof *reference->values);
    uint64_t *picks = sample(vectors, count);
    for (uint64_t i = 0; i < count; i++) {
        reference->answers[i] = (struct answer){
            .vector = picks[i],
            .matrix = problem_matrix_of(problem, picks[i]),
            .values = reference->values + i * rows,
        };
    }
    free(picks);
    qsort(reference->answers, count, sizeof *reference->answers, by_matrix);
}

static void add_row(struct answer *answer, uint64_t slot, const float *w, const float *x,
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
        answer->values[slot] += term;
        row_bound += fabs(term);
        answer->term_squares += term * term;
    }
    for (int lane = 0; lane < LANES; lane++) {
        answer->values[slot] += sum[lane];
        row_bound += bound[lane];
        answer->term_squares += squares[lane];
    }
    answer->bound_squares += row_bound * row_bound;
}

/* The answers are sorted by matrix, so that each row is decoded once. */
static void compute(struct reference *reference)
{
    const struct matrices *w = reference->problem->w;
    uint64_t k = w->shape[0];
    uint64_t row_bytes = type_bytes(w->type, k);
    float *decoded = must_alloc(k, sizeof *decoded);
    for (uint64_t slot = 0; slot < reference->row_count; slot++) {
        int64_t matrix = -1;
        for (uint64_t i = 0; i < reference->answer_count; i++) {
            struct answer *answer = &reference->answers[i];
            if (answer->matrix < 0)
                continue;
            if (answer->matrix != matrix) {
                matrix = answer->matrix;
                uint64_t row = (uint64_t) matrix * w->shape[1] + reference->rows[slot];
                qmat_decode(w->type, (const uint8_t *) w->blocks + row * row_bytes, k, decoded);
            }
            add_row(answer, slot, decoded, problem_x_of(reference->problem, answer->vector), k);
        }
    }
    free(decoded);
}

static bool is_spoiled(const struct problem *problem, uint64_t vector)
{
    const float *x = problem_x_of(problem, vector);
    for (uint64_t i = 0; i < problem->x_shape[0]; i++) {
        if (!isfinite(x[i]))
            return problem_matrix_of(problem, vector) >= 0;
    }
    return false;
}

struct reference *reference_create(const struct problem *problem, uint64_t budget)
{
    struct reference *reference = must_alloc(1, sizeof *reference);
    reference->problem = problem;
    uint64_t vectors = shape_rows(problem->y_shape);
    reference->spoiled = must_alloc(vectors, sizeof *reference->spoiled);
    for (uint64_t vector = 0; vector < vectors; vector++)
        reference->spoiled[vector] = is_spoiled(problem, vector);
    choose_sample(reference, budget);
    compute(reference);
    return reference;
}

void reference_free(struct reference *reference)
{
    if (!reference)
        return;
    free(reference->rows);
    free(reference->answers);
    free(reference->values);
    free(reference->spoiled);
    free(reference);
}

static double denominator(const struct reference *reference, const struct answer *answer)
{
    double squares = 0;
    for (uint64_t slot = 0; slot < reference->row_count; slot++)
        squares += answer->values[slot] * answer->values[slot];
    bool cancels = sqrt(squares) < sqrt(answer->term_squares) / 2 ||
                   reference->problem->y_shape[0] < ROWS_FOR_RELATIVE_ERROR;
    return sqrt(cancels ? answer->bound_squares : squares);
}

static struct deviation compare_vector(const struct reference *reference,
                                       const struct answer *answer, const float *y)
{
    struct deviation deviation = {.vector = answer->vector};
    double squares = 0;
    double worst = -1;
    for (uint64_t slot = 0; slot < reference->row_count; slot++) {
        uint64_t row = reference->rows[slot];
        double distance = fabs(y[row] - answer->values[slot]);
        distance = isnan(distance) ? INFINITY : distance;
        squares += distance * distance;
        if (distance > worst) {
            worst = distance;
            deviation.row = row;
            deviation.got = y[row];
            deviation.expected = answer->values[slot];
        }
    }
    double error = squares == 0 ? 0 : sqrt(squares) / denominator(reference, answer);
    deviation.error = isnan(error) ? INFINITY : error;
    return deviation;
}

struct deviation reference_compare(const struct reference *reference, const float *y)
{
    uint64_t m = reference->problem->y_shape[0];
    struct deviation worst = {0};
    for (uint64_t i = 0; i < reference->answer_count; i++) {
        const struct answer *answer = &reference->answers[i];
        if (reference->spoiled[answer->vector])
            continue;
        struct deviation deviation = compare_vector(reference, answer, y + answer->vector * m);
        if (deviation.error > worst.error)
            worst = deviation;
    }
    if (isinf(worst.error))
        return worst;

    for (uint64_t vector = 0; vector < shape_rows(reference->problem->y_shape); vector++) {
        for (uint64_t row = 0; row < m; row++) {
            float value = y[vector * m + row];
            if ((bool) isfinite(value) == reference->spoiled[vector])
                return (struct deviation){INFINITY, vector, row, value, NAN};
        }
    }
    return worst;
}

char *deviation_text(const struct deviation *deviation)
{
    char expected[40];
    if (!isnan(deviation->expected))
        snprintf(expected, sizeof expected, "%.7g", deviation->expected);
    else
        snprintf(expected, sizeof expected, isfinite(deviation->got) ? "NaN or inf" : "finite");
    return must_format("error %.2e in vector %" PRIu64 ": row %" PRIu64 " is %.7g and should be %s",
                       deviation->error, deviation->vector, deviation->row, deviation->got,
                       expected);
}
