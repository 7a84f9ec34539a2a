/* A batch is a run of products that do not depend on each other, such as a layer's gate and up
 * projections. It goes to the device with its copies as one submission. */
#ifndef BATCH_H
#define BATCH_H

#include "adapter.h"

enum {
    BATCH_PRODUCTS = 4,
};

/* A tensor in host memory, and its place in the device's buffer. */
struct operand {
    struct span host;
    uint64_t offset;
    uint64_t upload; /* 0 for a result, and for bytes that an earlier operand uploads */
    uint64_t type;
    uint64_t shape[QMAT_MAX_DIMS];
    uint64_t stride[QMAT_MAX_DIMS];
};

struct product {
    struct packed packed;
    struct span w;
    struct operand x, y;
    struct operand ids; /* all zero, except for mul_mat_id */
};

/* It has no padding, and is zero where unused: batches with equal bytes record equal lists. */
struct batch {
    uint64_t count;
    uint64_t device_bytes;
    struct product products[BATCH_PRODUCTS];
};

enum stage {
    UPLOAD,
    MULTIPLY,
    DOWNLOAD,
    STAGES,
};

bool batch_has_room_for(const struct batch *batch, const struct ggml_tensor *node);
bool batch_add(struct batch *batch, const struct ggml_tensor *node);

/* The stages may share a list. `buffer` has `device_bytes` or more. */
bool batch_record(const struct batch *batch, enum qmat_precision precision, qmat_buffer *buffer,
                  qmat_list *const lists[STAGES]);

#endif
