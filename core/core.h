/* What the files of libqmat share. None of it is exported. */
#ifndef QMAT_CORE_H
#define QMAT_CORE_H

#include "core/common/import.h"
#include "core/tuning/tuning.h"

#include <pthread.h>

struct runtime {
    struct qmat_runtime api;
    const struct qmat_runtime *origin;
    void *instance;
    bool live; /* find() succeeded */
};

struct plugin {
    struct qmat_plugin_info info; /* owns its strings; `api` counts only without a problem */
    struct qmat_plugin api;
    struct runtime *runtime;
    uint64_t build; /* changes when the file does */
};

struct found_device {
    struct qmat_device_info info; /* owns its strings, but for `runtime` */
    struct runtime *runtime;
    size_t number;
    int32_t rank;
};

struct qmat_context {
    struct qmat_context_params params; /* only the log is kept */
    char *plugin_path;
    char *cache_dir;        /* or NULL */
    char *tuning_dir;       /* or NULL */
    struct plugin *plugins; /* sorted by name */
    size_t plugin_count;
    struct runtime *runtimes;
    size_t runtime_count;
    struct found_device *devices; /* best first */
    size_t device_count;
};

/* One plugin's dealings with one device. */
struct visit {
    struct qmat_probe probe; /* first, so that a probe leads back to its visit */
    const struct plugin *plugin;
    char refusal[MESSAGE_BYTES]; /* why it offers nothing, or "" */
};

struct offer {
    struct qmat_impl impl;
    const struct plugin *plugin;
    uint64_t verified; /* the op kinds whose known answer came out right */
    char fault[256];   /* why it was set aside, or "" */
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
    char *settings;       /* as opened */
    char *overrides;      /* from qmat_device_set(), or NULL */
    struct visit *visits; /* followed by one without a plugin */
    struct offer *offers; /* best first */
    size_t offer_count;
    pthread_mutex_t verdicts; /* guards `verified` and `fault` of the offers */
};

struct qmat_buffer {
    qmat_device *device;
    void *memory; /* NULL if it is empty */
    uint64_t bytes;
};

struct qmat_weights {
    struct qmat_weights_info info;
    const struct offer *offer;
    qmat_device *device;
    uint64_t band_rows, band_bytes;
    uint64_t bands; /* in one matrix */
    /* Each piece holds the same `piece_bands` bands of every matrix, and the last one the rest.
     * There is more than one only where the runtime cannot allocate the whole. */
    uint64_t piece_bands;
    size_t piece_count;
    qmat_buffer *pieces[];
};

/* The bytes that an op reads or writes. */
struct access {
    const void *memory;
    uint64_t begin, end;
    bool writes;
};

enum list_state {
    LIST_RECORDING,
    LIST_RUNNING,
    LIST_DONE,
    LIST_BROKEN,
};

struct qmat_list {
    qmat_device *device;
    void *handle;
    enum list_state state;
    /* Since the last barrier. When it is full, a barrier costs less than a longer search. */
    struct access pending[192];
    size_t pending_count;
    double work; /* in the submission being recorded: see slices.c */
};

/* An op that has been checked, and who computes it. */
struct work {
    const struct qmat_op *op;    /* of packed weights, w has only its type and shape */
    const qmat_weights *weights; /* or NULL, if w is plain */
    const struct offer *offer;
};

/* What is asked of an implementation. */
struct demand {
    enum qmat_type type;
    uint64_t ops;
    enum qmat_precision precision;
    uint64_t k; /* 0 if not known */
};

static inline uint64_t row_bytes(const struct qmat_type_info *type, uint64_t k)
{
    return k / type->block_weights * type->block_bytes;
}

static inline uint64_t bands_of_piece(const qmat_weights *weights, size_t piece)
{
    return MIN(weights->piece_bands, weights->bands - piece * weights->piece_bands);
}

/* The dimension of x and y whose length is n: the vectors of a batch, or the tokens of experts. */
static inline size_t n_dim(const struct qmat_op *op)
{
    return op->kind == QMAT_OP_MUL_MAT_ID ? 2 : 1;
}

static inline bool accesses_conflict(const struct access *a, const struct access *b)
{
    return (a->writes || b->writes) && a->memory == b->memory && a->begin < b->end &&
           b->begin < a->end;
}

/* Holds even if a packager's flags override -fvisibility. */
#pragma GCC visibility push(hidden)

/* report.c */
void qmat_context_log(const qmat_context *context, enum qmat_log_level level, const char *format,
                      ...) QMAT_PRINTF(3);
char *qmat_string(const char *format, ...) QMAT_PRINTF(1); /* to free(); NULL without memory */

/* arguments.c */
enum qmat_status qmat_check_row(enum qmat_type type, uint64_t k);
enum qmat_status qmat_check_precision(enum qmat_precision precision);
enum qmat_status qmat_check_range(const qmat_buffer *buffer, uint64_t offset, uint64_t bytes);
enum qmat_status qmat_import_shape(const char *name, uint32_t dims, const uint64_t *from,
                                   uint64_t *shape);
enum qmat_status qmat_import_tensor(const char *name, const qmat_device *device,
                                    const struct qmat_tensor *from, struct qmat_operand *operand,
                                    struct access *access);

/* buffer.c */
uint64_t qmat_max_allocation(const qmat_device *device);

/* loader.c */
enum qmat_status qmat_load_plugins(qmat_context *context);
const struct plugin *qmat_usable_plugin(const qmat_context *context,
                                        const char *name); /* or NULL */

/* settings.c */
enum qmat_status qmat_check_settings(const qmat_context *context, const char *settings, bool open);

/* select.c */
enum qmat_status qmat_select(qmat_device *device, const struct demand *demand,
                             const struct offer **offer);
const char *qmat_impl_lack(const struct qmat_impl *impl, const struct demand *demand);

/* known_answer.c */
enum qmat_status qmat_verify(qmat_device *device, struct offer *offer, const struct demand *demand);

/* weights.c */
enum qmat_status qmat_weights_allocate(qmat_device *device, const struct offer *offer,
                                       const uint64_t *shape, qmat_weights **weights);

/* list.c */
enum qmat_status qmat_list_check_open(const qmat_list *list);
enum qmat_status qmat_list_record(qmat_list *list, const struct work *work,
                                  const struct access *accesses, size_t count);

/* slices.c */
double qmat_max_work(const qmat_device *device);
enum qmat_status qmat_record_slices(qmat_list *list, const struct work *work);

/* mul_mat.c: qmat_list_mul_mat(), with `plain` (if not NULL) serving a plain w */
enum qmat_status qmat_record_mul_mat(qmat_list *list, const struct qmat_mul_mat *op,
                                     const struct offer *plain);

#pragma GCC visibility pop

#endif
