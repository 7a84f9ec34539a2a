/* A device's tuning, which tuning.c keeps and steering.c reads. */
#ifndef QMAT_TUNING_STATE_H
#define QMAT_TUNING_STATE_H

#include "text.h"
#include "tuning.h"

struct tuning {
    struct qmat_tuning_info info; /* owns its strings */
    struct tuning_text file;      /* with only the entries that are in use */
    void (*watcher)(void *data, const struct qmat_setting *setting, int64_t value);
    void *watcher_data;
    void (*op_watcher)(void *data, const struct qmat_tuning_entry *op);
    void *op_watcher_data;
};

#endif
