/* An open device, what its plugins offer on it, and its buffers. */
#ifndef QMAT_DEVICE_H
#define QMAT_DEVICE_H

#include "core/loader/context.h"

#include <pthread.h>
#include <stdatomic.h>

/* One plugin's probe of one device. */
struct plugin_probe {
    struct qmat_probe api; /* first, so that qmat_offer() can cast the pointer back */
    const struct plugin *plugin;
    char refusal[MESSAGE_BYTES]; /* why it offers nothing, or "" */
};

#define FAILURE_BYTES 256

/* The fused ops, each of which has a known answer. */
enum fusion {
    FUSION_PRODUCTS,
    FUSION_EXPERTS,
    FUSIONS,
};

/* An implementation, as a plugin has registered it with qmat_offer(). */
struct offer {
    struct qmat_impl impl;
    const struct plugin *plugin;
    bool forced;                 /* its plugin was named: it comes first, and none stands in */
    uint64_t verified;           /* the op kinds whose known answer came out right */
    char failure[FAILURE_BYTES]; /* why it was set aside, or "" */
    bool fusion_verified[FUSIONS], fusion_failed[FUSIONS];
    uint64_t *passed; /* the keys of the checks that it has passed, under any settings */
    size_t passed_count;
};

/* It holds no weights, and serves the ops that it accepts on those of a holder. */
static inline bool offer_is_partial(const struct offer *offer)
{
    return offer->impl.accepts != NULL;
}

/* NULL for a private one. */
static inline const char *packing_name(const struct qmat_impl *impl)
{
    return impl->packing || impl->band_rows ? impl->packing : "gguf";
}

/* The same for qmat_offer_node(). */
struct node_offer {
    struct qmat_node_impl impl;
    const struct plugin *plugin;
    bool forced, verified;
    char failure[FAILURE_BYTES];
};

struct qmat_device {
    qmat_context *context;
    const struct found_device *found;
    const struct qmat_runtime *runtime;
    struct qmat_runtime_extension extension;
    void *handle;
    unsigned generation; /* of the process that opened it */
    bool opened;
    bool known_answers;
    bool adopted;    /* the host created it */
    double max_work; /* in one submission */
    struct tuning *tuning;
    char *settings;              /* as opened */
    char *overrides;             /* from qmat_device_set(), or NULL */
    struct plugin_probe *probes; /* followed by one without a plugin */
    struct offer *offers;        /* best first */
    size_t offer_count;
    struct node_offer *node_offers; /* best first */
    size_t node_offer_count;
    atomic_uint_fast64_t allocated_bytes; /* in buffers that the runtime allocated on the device */
    pthread_mutex_t verdicts;             /* guards what the offers have passed and failed */
};

/* After a change of settings or tuning, which may bring other kernels. */
static inline void forget_verdicts(qmat_device *device)
{
    for (size_t i = 0; i < device->offer_count; i++) {
        device->offers[i].verified = 0;
        for (size_t j = 0; j < FUSIONS; j++)
            device->offers[i].fusion_verified[j] = device->offers[i].fusion_failed[j] = false;
        device->offers[i].failure[0] = '\0';
    }
    for (size_t i = 0; i < device->node_offer_count; i++) {
        device->node_offers[i].verified = false;
        device->node_offers[i].failure[0] = '\0';
    }
}

/* After fork(), nothing of the runtime or of a plugin may be called, not even to free memory, and
 * no lock may be taken. */
static inline bool is_inherited(const qmat_device *device)
{
    return device->generation != qmat_process_generation();
}

static inline enum qmat_status check_process(const qmat_device *device)
{
    if (!is_inherited(device))
        return QMAT_OK;
    return FAIL(QMAT_DEVICE_LOST,
                "the device was opened before fork(), and only the parent process "
                "can use it; create a context in the child");
}

enum buffer_kind {
    BUFFER_DEVICE,
    BUFFER_WRAPPED,
    BUFFER_PINNED,
};

#define PINNED "a pinned buffer is used through its address, and in qmat_list_copy() alone"

struct qmat_buffer {
    qmat_device *device;
    void *memory; /* NULL if it is empty */
    uint64_t bytes;
    enum buffer_kind kind;
};

/* The bytes that an op reads or writes. */
struct access {
    const void *memory;
    uint64_t begin, end;
    bool writes;
};

static inline bool accesses_conflict(const struct access *a, const struct access *b)
{
    return (a->writes || b->writes) && a->memory == b->memory && a->begin < b->end &&
           b->begin < a->end;
}

/* Whether both name the same elements. The stride of a dimension of length 1 means nothing. */
static inline bool is_same_tensor(const struct qmat_operand *a, const struct qmat_operand *b)
{
    for (size_t i = 0; i < QMAT_MAX_DIMS; i++)
        if (a->shape[i] != b->shape[i] || (a->shape[i] != 1 && a->stride[i] != b->stride[i]))
            return false;
    return a->memory == b->memory && a->offset == b->offset && a->type == b->type;
}

/* What a tensor may have beyond a float or i32 type, adjacent elements and a buffer. */
enum tensor_option {
    TENSOR_ANY_TYPE = 1,
    TENSOR_ANY_STRIDE = 2,
    TENSOR_NO_BUFFER = 4,
};

#pragma GCC visibility push(hidden)

/* offers.c */
void qmat_withdraw_offers(qmat_device *device, const struct plugin *plugin);
bool qmat_has_partial_offers(const qmat_device *device);
/* Warns once of each plugin that reads a packing which no other has, such as another version. */
void qmat_warn_of_unknown_packings(const qmat_device *device);

/* buffer.c */
enum qmat_status qmat_check_range(const qmat_buffer *buffer, uint64_t offset, uint64_t bytes);

/* tensor.c. `name` starts the messages. */
enum qmat_status qmat_import_shape(const char *name, uint32_t dims, const uint64_t *from,
                                   uint64_t *shape);
/* `allowed` is a set of tensor_option. A tensor without a buffer gets an empty access. */
enum qmat_status qmat_import_tensor(const char *name, const qmat_device *device,
                                    const struct qmat_tensor *from, unsigned allowed,
                                    struct qmat_operand *operand, struct access *access);
/* True if no two elements share an address. */
bool qmat_is_disjoint(const struct qmat_operand *tensor);

#pragma GCC visibility pop

#endif
