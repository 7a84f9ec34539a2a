/* A ggml back end that sends MUL_MAT and MUL_MAT_ID to qmat, through qmat.h alone.
 *
 * Activations and results stay in host memory, where ggml's CPU back end does all other ops. Only
 * weights live on the device.
 */
#ifndef ADAPTER_H
#define ADAPTER_H

#include <ggml-backend-impl.h>
#include <qmat.h>

#define ADAPTER_NAME "QMAT"

/* The context of the ggml device, and of its buffer type. It lasts as long as the process. */
struct adapter {
    qmat_device *device;
    enum qmat_precision precision;
    uint64_t ops[GGML_TYPE_COUNT]; /* the set of qmat_op_kind that is served on each type */
    char *skip;                    /* a pattern for the names of weights to decline, or NULL */
    bool explain;                  /* log why a product is declined */
    bool profile;
    _Atomic bool failed; /* data was lost in a callback that cannot tell ggml so */
};

/* Bytes of host memory. */
struct span {
    char *start;
    size_t bytes;
};

static inline struct span span_of(const struct ggml_tensor *tensor)
{
    return (struct span){tensor->data, ggml_nbytes(tensor)};
}

static inline bool spans_overlap(struct span a, struct span b)
{
    return (uintptr_t) a.start < (uintptr_t) b.start + b.bytes &&
           (uintptr_t) b.start < (uintptr_t) a.start + a.bytes;
}

static inline enum qmat_op_kind kind_of(const struct ggml_tensor *product)
{
    return product->op == GGML_OP_MUL_MAT_ID ? QMAT_OP_MUL_MAT_ID : QMAT_OP_MUL_MAT;
}

/* report.c */

/* One line, to ggml's log. */
void report(enum ggml_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether `status` is QMAT_OK. If it is not, the cause is logged. */
bool succeeded(enum qmat_status status);

/* Whether `memory` is not NULL. If it is, that is logged. */
static inline bool allocated(void *memory)
{
    if (!memory)
        report(GGML_LOG_LEVEL_ERROR, "out of host memory");
    return memory;
}

/* version.c */

/* Whether the ggml of this process is the one that the adapter was built for; if not, says why. */
bool ggml_matches(void);

/* support.c */

void find_served_ops(struct adapter *adapter);
bool is_product(const struct ggml_tensor *node);
/* Whether the node is a leaf or a view, which computes nothing. */
bool is_view_op(const struct ggml_tensor *node);
/* Why the adapter cannot compute `node`, or NULL if it can. */
const char *unsupported_reason(const struct adapter *adapter, const struct ggml_tensor *node);

/* store.c */

extern const struct ggml_backend_buffer_type_i store_type_interface;

bool is_store_type(ggml_backend_buffer_type_t type);

struct packed {
    const qmat_weights *weights;
    uint64_t serial; /* unique for all time, unlike the pointer */
};

/* The weights of a product, which are packed now if they were not at load. */
bool store_weights(const struct ggml_tensor *product, struct packed *packed);

/* Before tensor->data is read, and before it is written. The tensor may be in any buffer. */
bool store_will_read(const struct ggml_tensor *tensor);
bool store_will_write(const struct ggml_tensor *tensor);

/* stream.c */

/* The ggml back end itself: one for each llama.cpp context. */
ggml_backend_t stream_create(ggml_backend_dev_t device, const char *params);

#endif
