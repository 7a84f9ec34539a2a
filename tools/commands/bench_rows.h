/* The rows of qmat bench: each is timed, checked and printed. */
#ifndef QMAT_TOOLS_BENCH_ROWS_H
#define QMAT_TOOLS_BENCH_ROWS_H

#include "tools/cli/host.h"
#include "tools/cli/table.h"
#include "tools/cli/workload.h"
#include "tools/files/model.h"
#include "tools/files/sweep.h"

struct bench {
    struct host *hosts; /* one for each name in --plugin */
    size_t host_count;
    const struct host *host; /* the one that is being timed */
    struct table table;
    struct workload workload; /* without a model */
    struct list precisions;
    double warmup;
    bool has_nodes; /* or fused products; their rows have the column shape */
    bool has_model;
    struct sweep sweep; /* empty without --sweep */
    bool failed, device_lost;
};

/* Its strings are NULL, or for free(). */
struct row_result {
    enum qmat_status status;
    double us, error;
    char *plugin;
    char *note;  /* why the row has no time */
    char *tuned; /* the settings that the tuning file has for the op */
};

/* What the rows of one type, shape and batch size share. */
struct bench_problem {
    const struct op *op;
    struct problem_size size;
    double flops, bytes;
    const char *shape; /* or NULL */
    const char *layer; /* in a model, or NULL */
    size_t count;      /* of such layers */
    void (*measure)(const struct bench *bench, void *subject, enum qmat_precision precision,
                    struct row_result *result);
    void *subject;
};

/* Prints the heading. */
void bench_start(struct bench *bench);

/* One row, or one for each line of the sweep. Gives the time, or NaN if there is not just one. */
double bench_time_rows(struct bench *bench, const struct bench_problem *shared,
                       enum qmat_precision precision);

/* For a failure before any row, whose cause is in qmat_last_error(). */
void bench_fail(struct bench *bench, const char *subject, enum qmat_status status);

/* The default sizes suit that kind of device. */
enum qmat_device_kind bench_slowest_kind(const struct bench *bench);

/* bench_model.c */
void bench_model(struct bench *bench, const struct arguments *arguments, const struct model *model);

#endif
