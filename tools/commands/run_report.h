/* What qmat run prints: a row for each group of like tensors, and the sums. */
#ifndef QMAT_TOOLS_RUN_REPORT_H
#define QMAT_TOOLS_RUN_REPORT_H

#include "tools/cli/table.h"
#include "tools/files/model.h"

/* The two batch sizes. */
enum {
    SINGLE,
    BATCH,
    SIZES
};

struct run_costs {
    double us[SIZES];
    double bytes, flops; /* bytes read for one token, flops for a batch */
};

struct run_row {
    const struct model_tensor *first;
    const uint64_t *shape; /* as it is multiplied */
    size_t count, failed;
    bool looked_up;
    char *plugin;           /* or NULL */
    struct run_costs costs; /* of one tensor */
    double error;
};

struct run_report {
    struct table table;
    const struct qmat_device_info *device;
    enum qmat_precision precision;
    uint64_t batch;
    size_t matrices, failed, damaged;
    struct run_costs costs; /* of the model */
};

/* `path` is NULL for a generated model. Set the table's format, and the next three members. */
void run_report_start(struct run_report *report, const char *path, const struct model *model);

/* Adds it to the sums too. */
void run_report_row(struct run_report *report, const struct run_row *row);

/* For tensors that are not multiplied. `names` has the first few. */
void run_report_left_out(const struct run_report *report, const struct run_row *row,
                         const char *why, const char *names);

/* Gives the exit status. */
int run_report_finish(struct run_report *report);

#endif
