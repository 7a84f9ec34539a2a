/* A tensor in a device buffer of its own, with NaN in every byte that is not part of it. A kernel
 * that reads outside an input gets NaN in its result, and a write outside a result is detected. */
#ifndef QMAT_TOOLS_GUARDED_TENSOR_H
#define QMAT_TOOLS_GUARDED_TENSOR_H

#include <qmat.h>

/* Where a tensor's elements lie in its buffer. All zero means dense, from the buffer's start. The
 * elements of a quantized tensor are its blocks. */
struct placement {
    uint64_t offset;      /* elements before the first */
    uint64_t row_gap;     /* elements after each row */
    uint64_t matrix_gap;  /* rows after each matrix */
    bool interleaved;     /* dimensions 1 and 2 change places in memory */
    bool transposed;      /* dimensions 0 and 1 do, instead */
    uint64_t element_gap; /* elements after each element */
};

/* With no buffer. */
struct qmat_tensor placed_tensor(enum qmat_type type, const uint64_t shape[QMAT_MAX_DIMS],
                                 struct placement placement);

struct guarded_tensor {
    struct qmat_tensor tensor;
    uint64_t bytes; /* of the buffer */
};

/* `dense` holds the elements. Without it they are NaN too, as a result should be before its op.
 * Call guarded_free() even after a failure. */
enum qmat_status guarded_create(qmat_device *device, enum qmat_type type,
                                const uint64_t shape[QMAT_MAX_DIMS], struct placement placement,
                                const void *dense, struct guarded_tensor *guarded);

/* Fills the buffer again, as guarded_create() does. */
enum qmat_status guarded_write(const struct guarded_tensor *guarded, const void *dense);

/* Likewise, for a result that has contents before its op. */
enum qmat_status guarded_write_result(const struct guarded_tensor *guarded, const void *dense);

/* For a result. `intact` tells whether every byte around the elements is as it was. */
enum qmat_status guarded_read(const struct guarded_tensor *guarded, void *dense, bool *intact);

/* Accepts a zeroed struct. */
void guarded_free(struct guarded_tensor *guarded);

/* A view of the part from `first` to `first + count` along one dimension. */
struct qmat_tensor guarded_slice(const struct guarded_tensor *guarded, unsigned dim, uint64_t first,
                                 uint64_t count);

#endif
