/* A ggml GPU device that computes with qmat, through qmat.h alone.
 *
 *   entry.c, device.c    what ggml sees first: the registry, the devices and their events
 *   set_up.c             readies a device, and surveys its plugins
 *   store.h              memory: device buffers, packed weights, pinned buffers and copies
 *   plan.h               lowers ggml's nodes to qmat's; supports_op is a dry run of that
 *   program.h            records a plan into lists, and keeps them for the next token
 *   stream.c, reorder.c  the back end that runs graphs, and its graph_optimize
 *   profile.h            where the host's time goes; timeline.h has the device's, by op
 *   fallback.c           runs a node on ggml's CPU back end when the scheduler cannot move it there
 */
#ifndef ADAPTER_H
#define ADAPTER_H

#include <ggml-backend-impl.h>
#include <qmat.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define ADAPTER_NAME "QMAT"

/* Copies that the host has waited for. */
struct traffic {
    uint64_t copies, bytes, ns;
};

/* The context of a ggml device, and of its buffer types. It lasts as long as the process. */
struct adapter {
    qmat_device *device; /* NULL if there is no GPU, and ggml's CPU back end does all the work */
    struct ggml_backend_device ggml;
    char name[32], pinned_name[32]; /* QMAT, QMAT1 and so on; QMAT_Host */
    char description[256];
    FILE *trace; /* of all devices; or NULL */
    struct ggml_backend_buffer_type device_type, pinned_type;
    qmat_buffer *zero;             /* one f32, to fill tensors from */
    int64_t offload_min_batch;     /* from this many tokens, weights in host memory are uploaded */
    char *skip;                    /* a pattern for the names of weights to decline, or NULL */
    uint64_t ops[GGML_TYPE_COUNT]; /* the set of qmat_op_kind that is served on each type */
    enum qmat_precision precision;
    bool shares_type[GGML_TYPE_COUNT]; /* the number means the same to qmat */
    bool has_nodes;                    /* otherwise the plugins have products only */
    bool has_pinned;
    bool is_warm;      /* the latest precompile() found nothing to compile */
    bool overlaps_ops; /* independent ones run at once */
    bool explain;      /* log why a node is declined */
    bool fusion;       /* of products with the ops around them */
    bool profile, profile_ops;
    _Atomic bool failed; /* data was lost in a callback that cannot tell ggml so */

    /* Several contexts may compute with one model. The lock is recursive, and guards what follows
     * and every store. A stream holds it until its graph is submitted, but not while that runs. */
    pthread_mutex_t lock;
    uint64_t epoch; /* grows when a recorded list may have come to name freed or repacked memory */
    qmat_list *transfers;
    struct pinned *pinned;
    struct traffic traffic;
};

/* Whether the node is a leaf or a view, which computes nothing. */
static inline bool is_view_op(const struct ggml_tensor *node)
{
    return node->op == GGML_OP_NONE || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_VIEW ||
           node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE;
}

/* A graph may hold branches that this run does not take. */
static inline bool is_computed(const struct ggml_tensor *node)
{
    return !is_view_op(node) && !ggml_is_empty(node) && node->flags & GGML_TENSOR_FLAG_COMPUTE;
}

static inline bool is_norm(const struct ggml_tensor *node)
{
    return node->op == GGML_OP_NORM || node->op == GGML_OP_RMS_NORM;
}

/* The tensor that owns the memory. */
static inline const struct ggml_tensor *root_of(const struct ggml_tensor *tensor)
{
    return tensor->view_src ? tensor->view_src : tensor;
}

/* Whether a tensor is allocated, and for the CPU. Any other buffer may be this device's: with
 * --split-mode tensor, ggml wraps ours in one of its own. */
static inline bool is_on_cpu(const struct ggml_tensor *tensor)
{
    ggml_backend_buffer_t buffer = root_of(tensor)->buffer;
    if (!buffer)
        return false;
    ggml_backend_dev_t owner = buffer->buft->device;
    return ggml_backend_buffer_is_host(buffer) ||
           (owner && ggml_backend_dev_type(owner) == GGML_BACKEND_DEVICE_TYPE_CPU);
}

/* report.c */

/* One line, to ggml's log. */
void report(enum ggml_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether `status` is QMAT_OK. If it is not, the cause is logged. */
bool succeeded(enum qmat_status status);

/* Whether `memory` is not NULL. If it is, that is logged. */
static inline bool allocated(const void *memory)
{
    if (!memory)
        report(GGML_LOG_LEVEL_ERROR, "out of host memory");
    return memory;
}

/* An array of `count` items with room for one more, or NULL with `items` intact. Capacities are
 * powers of 2, and so need not be stored. */
static inline void *with_room(void *items, size_t count, size_t item_bytes)
{
    if (items && !powerof2(count))
        return items;
    void *grown = reallocarray(items, MAX(2 * count, 1), item_bytes);
    return allocated(grown) ? grown : NULL;
}

/* pattern.c */
bool pattern_matches(const char *pattern, const char *name);

/* version.c */

/* Whether the ggml of this process is the one that the adapter was built for; if not, says why. */
bool ggml_matches(void);

/* set_up.c */

bool set_up_device(struct adapter *adapter);
void close_device(struct adapter *adapter);

/* device.c */

extern const struct ggml_backend_device_i device_interface;

/* stream.c */

/* The ggml back end itself: one for each llama.cpp context. */
ggml_backend_t stream_create(ggml_backend_dev_t device, const char *params);

/* reorder.c */

/* Keeps `tensor` allocated until the node `until` has run. */
typedef void keep_alive_fn(void *data, struct ggml_tensor *tensor, struct ggml_tensor *until);

/* Moves independent nodes next to each other. `keep_alive` may be NULL. */
void reorder_graph(struct ggml_cgraph *graph, keep_alive_fn *keep_alive, void *data);

/* fallback.c */

/* Whether the program has ggml's registry, through which the CPU back end is found. */
bool fallback_exists(void);

/* Computes a node with `*cpu`, which is created if NULL. The caller holds the lock, and has waited
 * for the device. */
bool fallback_compute(const struct adapter *adapter, ggml_backend_t *cpu,
                      const struct ggml_tensor *node);

#endif
