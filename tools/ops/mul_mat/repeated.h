/* Cases too large for the host to hold or to compute. The weights repeat a few rows and the
 * activations a few tokens, so one small reference covers every value of the result. */
#ifndef QMAT_TOOLS_MUL_MAT_REPEATED_H
#define QMAT_TOOLS_MUL_MAT_REPEATED_H

#include "cases.h"

/* Takes the first k and m of a product_case, each n, and `experts`, of which a token uses one. */
void repeated_check(struct check *check, const void *params);

/* The device memory that it needs, at least. */
uint64_t repeated_bytes(const void *params, enum qmat_type type);

#endif
