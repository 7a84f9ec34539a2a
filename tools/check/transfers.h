/* Tests of a list's writes, reads and copies on one buffer: their bytes, and their order. */
#ifndef QMAT_TOOLS_TRANSFERS_H
#define QMAT_TOOLS_TRANSFERS_H

#include "check.h"

#define MAX_RANDOM_TRANSFERS 58

/* Writes a whole buffer of `bytes`, makes `count` random transfers, and reads it all back. */
void check_transfers(struct check *check, uint64_t seed, uint64_t bytes, size_t count);

#endif
