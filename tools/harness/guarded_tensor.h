/* A tensor in a device buffer of its own, with NaN in every byte that is not part of it. A kernel
 * that reads outside an input spoils its result, and one that writes outside a result is seen. */
#ifndef QMAT_TOOLS_PLACED_H
#define QMAT_TOOLS_PLACED_H

#include <qmat.h>

/* All zero means dense, from the buffer's start. */
struct placement {
    uint64_t offset;     /* elements before the first */
    uint64_t row_gap;    /* elements after each row */
    uint64_t matrix_gap; /* rows after each matrix */
    bool interleaved;    /* dimensions 1 and 2 change places in memory */
};

struct placed {
    struct qmat_tensor tensor;
    uint64_t bytes; /* of the buffer */
};

/* `dense` holds the elements. Without it they are NaN too, as a result should be before its op.
 * Call placed_free() even after a failure. */
enum qmat_status placed_create(qmat_device *device, enum qmat_type type,
                               const uint64_t shape[QMAT_MAX_DIMS], struct placement placement,
                               const void *dense, struct placed *placed);

/* Fills the buffer afresh, in the same way. */
enum qmat_status placed_write(const struct placed *placed, const void *dense);

/* For an f32 result. `intact` tells whether every byte around the elements is as it was. */
enum qmat_status placed_read(const struct placed *placed, float *dense, bool *intact);

/* Accepts a zeroed struct. */
void placed_free(struct placed *placed);

/* The part from `first` to `first + count` along one dimension. */
struct qmat_tensor placed_slice(const struct placed *placed, unsigned dim, uint64_t first,
                                uint64_t count);

#endif
