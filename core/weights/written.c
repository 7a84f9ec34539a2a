/* Which rows of packed weights have been written, so that no op runs on undefined memory. */
#include "weights.h"

#include <stdlib.h>

static uint64_t count_rows(const qmat_weights *weights)
{
    const uint64_t *shape = weights->info.shape;
    return shape[1] * shape[2] * shape[3];
}

enum qmat_status qmat_weights_mark_written(qmat_weights *weights, uint64_t first_row, uint64_t rows)
{
    uint64_t unwritten = rows == count_rows(weights) ? 0 : weights->unwritten_rows;
    if (unwritten > 0 && !weights->written) {
        weights->written = calloc(howmany(count_rows(weights), 8), 1);
        if (!weights->written)
            return NO_MEMORY();
    }
    for (uint64_t row = first_row; unwritten > 0 && row < first_row + rows; row++) {
        unwritten -= !(weights->written[row / 8] >> row % 8 & 1);
        weights->written[row / 8] |= (uint8_t) (1U << row % 8);
    }
    weights->unwritten_rows = unwritten;
    if (unwritten == 0) {
        free(weights->written);
        weights->written = NULL;
    }
    return QMAT_OK;
}

enum qmat_status qmat_weights_check_written(const qmat_weights *weights)
{
    if (weights->unwritten_rows == 0)
        return QMAT_OK;
    uint64_t first = 0;
    while (weights->written && weights->written[first / 8] >> first % 8 & 1)
        first++;
    return FAIL(QMAT_INVALID,
                "the list multiplies %s weights of which %" PRIu64 " of %" PRIu64
                " rows have not been written; the first is row %" PRIu64,
                qmat_type_get(weights->info.type)->name, weights->unwritten_rows,
                count_rows(weights), first);
}
