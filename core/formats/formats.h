/* Rows of GGUF blocks. */
#ifndef QMAT_FORMATS_H
#define QMAT_FORMATS_H

#include "core/common/status.h"

static inline uint64_t row_bytes(const struct qmat_type_info *type, uint64_t k)
{
    return k / type->block_weights * type->block_bytes;
}

#pragma GCC visibility push(hidden)

/* Fails unless `type` is a weight type, and `k` a whole number of its blocks. */
enum qmat_status qmat_check_row(enum qmat_type type, uint64_t k);

#pragma GCC visibility pop

#endif
