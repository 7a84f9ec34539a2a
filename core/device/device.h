/* An open device, what its plugins offer on it, and its buffers. */
#ifndef QMAT_DEVICE_H
#define QMAT_DEVICE_H

#include "core/loader/context.h"

#include <pthread.h>

/* One plugin's probe of one device. */
struct plugin_probe {
    struct qmat_probe api; /* first, so that qmat_offer() can cast the pointer back */
    const struct plugin *plugin;
    char refusal[MESSAGE_BYTES]; /* why it offers nothing, or "" */
};

/* An implementation, as a plugin has registered it with qmat_offer(). */
struct offer {
    struct qmat_impl impl;
    const struct plugin *plugin;
    uint64_t verified; /* the op kinds whose known answer came out right */
    char failure[256]; /* why it was set aside, or "" */
};

struct qmat_device {
    qmat_context *context;
    const struct found_device *found;
    const struct qmat_runtime *runtime;
    void *handle;
    bool opened;
    bool adopted;    /* the host created it */
    double max_work; /* in one submission */
    struct tuning *tuning;
    char *settings;              /* as opened */
    char *overrides;             /* from qmat_device_set(), or NULL */
    struct plugin_probe *probes; /* followed by one without a plugin */
    struct offer *offers;        /* best first */
    size_t offer_count;
    pthread_mutex_t verdicts; /* guards `verified` and `failure` of the offers */
};

struct qmat_buffer {
    qmat_device *device;
    void *memory; /* NULL if it is empty */
    uint64_t bytes;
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

#pragma GCC visibility push(hidden)

/* buffer.c */
uint64_t qmat_max_allocation(const qmat_device *device);
enum qmat_status qmat_check_range(const qmat_buffer *buffer, uint64_t offset, uint64_t bytes);

/* tensor.c. `name` starts the messages. */
enum qmat_status qmat_import_shape(const char *name, uint32_t dims, const uint64_t *from,
                                   uint64_t *shape);
enum qmat_status qmat_import_tensor(const char *name, const qmat_device *device,
                                    const struct qmat_tensor *from, struct qmat_operand *operand,
                                    struct access *access);

#pragma GCC visibility pop

#endif
