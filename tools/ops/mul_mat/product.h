/* Problems of mul_mat and mul_mat_id, with their float64 reference and their cost. This needs no
 * command line, so the library's own tests use it too. */
#ifndef QMAT_TOOLS_MUL_MAT_PRODUCT_H
#define QMAT_TOOLS_MUL_MAT_PRODUCT_H

#include "core/common/error_bound.h"
#include "tools/harness/reference.h"

/* The sources of a product. */
enum {
    SRC_X,
    SRC_IDS, /* of mul_mat_id alone */
};

/* Random activations [k, n, b, c]. `w` must outlive the problem. */
struct problem problem_mul_mat(const struct matrices *w, uint64_t n, uint64_t b, uint64_t c,
                               uint64_t seed);

/* Random activations [k, x_used, n] and ids [used, n]. Likewise. */
struct problem problem_mul_mat_id(const struct matrices *w, uint64_t n, uint64_t used,
                                  uint64_t x_used, uint64_t seed);

/* A problem of more than `budget` multiply-adds is computed for a sample of its rows and columns.
 *
 * A column's error is relative to |ref|. Where terms cancel, it is relative to the norm of |W|.|x|:
 * if |ref| is under half the root of the sum of all squared terms, or there are fewer than 32 rows.
 * A column whose activations hold NaN or infinity must have no finite value. */
struct reference *product_reference(const struct problem *problem, uint64_t budget);

/* Two for each multiply-add. */
double product_flops(const struct problem *problem);

/* The GGUF bytes of the matrices that the op uses. */
uint64_t product_weight_bytes(const struct problem *problem);

#endif
