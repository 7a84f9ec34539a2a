/* The problems that the options of qmat bench and qmat tune describe: one op, at every combination
 * of some types, shapes and batch sizes. */
#ifndef QMAT_TOOLS_WORKLOAD_H
#define QMAT_TOOLS_WORKLOAD_H

#include "options.h"
#include "tools/harness/op.h"

/* The options that any op's `read_options` looks at. */
#define PROBLEM_OPTIONS                                                                           \
    (TAKES(TYPE) | TAKES(M) | TAKES(K) | TAKES(N) | TAKES(EXPERTS) | TAKES(USED) | TAKES(PLAIN) | \
     TAKES(BATCH) | TAKES(WEIGHT_BATCH))

enum workload_purpose {
    FOR_BENCH,
    FOR_TUNING,
};

struct workload_shape {
    uint64_t m, k;
};

struct workload {
    /* Set before the op's `read_options` is called. Its defaults may depend on them. */
    const struct op *op;
    enum workload_purpose purpose;
    enum qmat_device_kind device_kind;

    /* Set by `read_options`. */
    struct list types, ns;
    struct workload_shape *shapes;
    size_t shape_count;
    /* For tuning: a small shape with partial tiles, on which settings are verified but not timed.
     */
    struct workload_shape tail_shape;
    uint64_t params[MAX_OP_PARAMS];
};

/* Exits on wrong usage. */
struct workload workload_read(const struct arguments *arguments, enum workload_purpose purpose,
                              enum qmat_device_kind device_kind);
void workload_free(struct workload *workload);

/* Reads the options only to refuse wrong usage, before any driver is loaded. */
void workload_check_usage(const struct arguments *arguments, enum workload_purpose purpose);

void workload_add_shape(struct workload *workload, int64_t m, int64_t k);

/* Its `n` is left 0. */
struct problem_size workload_size(const struct workload *workload, enum qmat_type type,
                                  struct workload_shape shape);

#endif
