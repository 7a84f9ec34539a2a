/* The float64 result of a problem, and the error of a device's result against it.
 *
 * A result is taken as a matrix. Its rows are dimension 0, and its columns are counted through all
 * other dimensions, so a column is the output for one token (of one expert, or one head). */
#ifndef QMAT_TOOLS_REFERENCE_H
#define QMAT_TOOLS_REFERENCE_H

#include "problem.h"

#include <math.h>

/* Budgets for an op's `reference`, in multiply-adds. The default takes about a tenth of a second.
 */
#define REFERENCE_WHOLE UINT64_MAX
#define REFERENCE_DEFAULT ((uint64_t) 1 << 26)

struct reference_column {
    uint64_t index;
    double *values; /* one for each sampled row */
    double norm;    /* what the 2-norm of the column's error is divided by */
};

struct reference {
    const struct problem *problem;
    uint64_t row_count, column_count; /* of the sample */
    uint64_t *rows;
    struct reference_column *columns; /* in any order */
    double *values;                   /* the memory of all columns' values */
    bool *not_finite; /* for every column, sampled or not: it must hold only NaN and infinity */
};

/* Chooses a sample of about `elements` of the result, which includes the first and last row and
 * column. The op then fills in `values`, `norm` and `not_finite`, which start at zero. The problem
 * must outlive the reference. */
struct reference *reference_create(const struct problem *problem, uint64_t elements);

/* `count` indices below `total`, evenly spread, with the first and the last. The caller frees them.
 */
uint64_t *reference_sample(uint64_t total, uint64_t count);

/* Accepts NULL. */
void reference_free(struct reference *reference);

struct deviation {
    double error;         /* never NaN: a value that is wrongly finite or not counts as infinite */
    uint64_t column;      /* the worst one */
    uint64_t row;         /* its worst element */
    double got, expected; /* there; `expected` is NaN if it was not computed */
};

/* Compares `y`, the dense result, and gives the largest |y - ref| / norm of a column. Values
 * outside the sample are only checked for being finite, or not finite where that is expected. */
struct deviation reference_compare(const struct reference *reference, const float *y);

/* In words, for the caller to free(). */
char *deviation_text(const struct deviation *deviation);

/* The order of top_k: by score, with NaN last, and then by index. */
static inline bool ranks_before(double a, uint64_t a_index, double b, uint64_t b_index)
{
    if (isnan(a) || isnan(b))
        return isnan(b) && (!isnan(a) || a_index < b_index);
    return a > b || (a == b && a_index < b_index);
}

#endif
