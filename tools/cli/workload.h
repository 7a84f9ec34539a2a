/* The problems that the options of qmat bench and qmat tune describe: one op, at every combination
 * of some types, shapes and batch sizes. */
#ifndef QMAT_TOOLS_WORKLOAD_H
#define QMAT_TOOLS_WORKLOAD_H

#include "options.h"
#include "tools/harness/op.h"

/* The options that any op's `read_options` looks at. */
#define PROBLEM_OPTIONS                                                                        \
    (TAKES(OP) | TAKES(TYPE) | TAKES(M) | TAKES(K) | TAKES(N) | TAKES(EXPERTS) | TAKES(USED) | \
     TAKES(PLAIN) | TAKES(BATCH) | TAKES(WEIGHT_BATCH))

/* Those that only nodes look at. */
#define NODE_OPTIONS (TAKES(HEADS) | TAKES(KV_HEADS) | TAKES(HEAD_SIZE) | TAKES(KV) | TAKES(MASK))

#define MAX_SHAPES 8 /* for tuning */

enum workload_purpose {
    FOR_BENCH,
    FOR_TUNING,
};

struct workload_shape {
    uint64_t m, k;
    uint64_t heads, kv_heads; /* of a node */
    unsigned part;            /* of a layer, for fused_mul_mat */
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

/* The ops that the options select, as indices into op_registry. For tuning there is one. Exits on
 * wrong usage. */
struct list workload_ops(const struct arguments *arguments, enum workload_purpose purpose);

/* For the first of those ops. Likewise. */
struct workload workload_read(const struct arguments *arguments, enum workload_purpose purpose,
                              enum qmat_device_kind device_kind);
/* For any of them. */
struct workload workload_read_op(const struct arguments *arguments, const struct op *op,
                                 enum workload_purpose purpose, enum qmat_device_kind device_kind);
void workload_free(struct workload *workload);

/* Reads the options only to refuse wrong usage, before any driver is loaded. */
void workload_check_usage(const struct arguments *arguments, enum workload_purpose purpose);

void workload_add_shape(struct workload *workload, int64_t m, int64_t k);

/* Its `n` is left 0. */
struct problem_size workload_size(const struct workload *workload, enum qmat_type type,
                                  struct workload_shape shape);

#endif
