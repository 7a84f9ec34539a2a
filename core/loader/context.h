/* A context: its plugins, their runtimes and the devices that those found. */
#ifndef QMAT_CONTEXT_H
#define QMAT_CONTEXT_H

#include "core/common/import.h"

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
    bool path_is_list;      /* or else one folder, whose name may have a colon */
    char *cache_dir;        /* or NULL */
    char *tuning_dir;       /* or NULL */
    struct plugin *plugins; /* sorted by name */
    size_t plugin_count;
    struct runtime *runtimes;
    size_t runtime_count;
    struct found_device *devices; /* best first */
    size_t device_count;
    unsigned generation; /* of the process that created it */
};

#pragma GCC visibility push(hidden)

/* log.c */
void qmat_context_log(const qmat_context *context, enum qmat_log_level level, const char *format,
                      ...) QMAT_PRINTF(3);
char *qmat_string(const char *format, ...) QMAT_PRINTF(1); /* to free(); NULL without memory */

/* process.c: one more in a child than in its parent. */
unsigned qmat_process_generation(void);

/* plugins.c */
enum qmat_status qmat_load_plugins(qmat_context *context);
const struct plugin *qmat_usable_plugin(const qmat_context *context,
                                        const char *name); /* or NULL */

#pragma GCC visibility pop

#endif
