/* The numeric contract of qmat.h, for the known-answer check and the tools. Not installed. */
#ifndef QMAT_ERROR_BOUND_H
#define QMAT_ERROR_BOUND_H

#include <qmat.h>

/* The largest relative error, in the 2-norm, of one token's product with weights of `type`. */
static inline double mul_mat_error_bound(enum qmat_type type, enum qmat_precision precision)
{
    if (precision == QMAT_PRECISION_FAST)
        return 1e-2;
    if (precision == QMAT_PRECISION_EXACT)
        return 1e-5;
    return type == QMAT_TYPE_BF16 ? 3e-3 : 1e-3;
}

/* How many times larger than a token's other activations its outliers may be. Precision exact has
 * no such limit, and is tested at that of default. */
static inline double mul_mat_outlier_ratio(enum qmat_precision precision)
{
    return precision == QMAT_PRECISION_FAST ? 1e3 : 1e5;
}

#endif
