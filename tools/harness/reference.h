/* The float64 answer to a problem, and the error of a result by the numeric contract. */
#ifndef QMAT_TOOLS_REFERENCE_H
#define QMAT_TOOLS_REFERENCE_H

#include "core/common/error_bound.h"
#include "problem.h"

/* Budgets, in terms of the sums. The usual one takes about a tenth of a second. */
#define REFERENCE_WHOLE UINT64_MAX
#define REFERENCE_USUAL ((uint64_t) 1 << 26)

struct reference;

/* A problem with more terms than `budget` is computed for a sample of its rows and vectors, which
 * includes the first and the last. The problem must outlive the reference. */
struct reference *reference_create(const struct problem *problem, uint64_t budget);

void reference_free(struct reference *reference);

struct deviation {
    double error;         /* never NaN: a value that is wrongly finite or not counts as infinite */
    uint64_t vector;      /* the worst one, counted through all dimensions of the result */
    uint64_t row;         /* its worst element */
    double got, expected; /* there; `expected` is NaN if it was not computed */
};

/* Judges `y`, the dense result. A vector's error is |y - ref| / |ref|. The norm of |W|.|x| is the
 * denominator where terms cancel: if |ref| is under half the root of the sum of all squared terms,
 * or the vector has fewer than 32 rows.
 *
 * Sampled or not, every value must be finite, except that none may be in a vector whose activations
 * hold NaN or infinity. */
struct deviation reference_compare(const struct reference *reference, const float *y);

/* In words, for the caller to free(). */
char *deviation_text(const struct deviation *deviation);

#endif
