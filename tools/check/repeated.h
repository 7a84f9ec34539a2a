/* Trials too large for the host to hold or to compute. The weights repeat a few rows and the
 * activations a few vectors, so one small reference judges every value of the result. */
#ifndef QMAT_TOOLS_REPEATED_H
#define QMAT_TOOLS_REPEATED_H

#include "test_case.h"

/* Takes the first k and m of the trial, each n, and `experts`, of which a token uses one. */
void repeated_check(struct check *check, const struct trial *trial);

/* The device memory that it needs, at least. */
uint64_t repeated_bytes(const struct trial *trial, enum qmat_type type);

#endif
