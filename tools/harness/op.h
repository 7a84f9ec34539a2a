/* The descriptor of an op: all that `qmat check`, `qmat bench` and `qmat tune` know about it.
 * tools/ops/registry.h has the table of ops, and says how to add one. */
#ifndef QMAT_TOOLS_OP_H
#define QMAT_TOOLS_OP_H

#include "operands.h"
#include "reference.h"

struct arguments;
struct check;
struct node_op;
struct test_case;
struct test_group;
struct workload;

#define MAX_OP_PARAMS 2

/* One problem of a benchmark or of a tuning search. All but `params` are columns of the output. */
struct problem_size {
    enum qmat_type type;
    uint64_t m, k, n;
    uint64_t params[MAX_OP_PARAMS]; /* their meaning is up to the op */
};

struct op {
    const char *name;
    enum qmat_op_kind kind; /* 0 for a node, and for the fused ops */
    bool float_types_only;

    /* Set for a node: see tools/ops/nodes/node.h. Its cases are one group with the op's name, in
     * tables that end with NULL. Of what follows, it has only `run_test_case` and `read_options`.
     */
    const struct node_op *node;
    const struct test_case *const *test_tables;
    /* The fused ops are registered as a node is, but with this in place of `node`: see
     * tools/ops/fused/fused.h. */
    bool (*is_offered)(qmat_device *device);

    /* Test cases: see tools/check/check.h. The groups end with one that has no name. Ops whose
     * cases share groups list them with the first op, and the others leave both members NULL. */
    const struct test_group *test_groups;
    /* Runs a case that has no function of its own. */
    void (*run_test_case)(struct check *check, const void *params);

    /* The command line of bench and tune: see tools/cli/workload.h. */
    uint64_t selected_by; /* a set of TAKES(): any of these options selects the op */
    void (*read_options)(const struct arguments *arguments, struct workload *workload);

    /* Weights are an operand that is the same for every batch size, such as a matrix or a KV cache.
     * Timing rotates through copies of them. An op that has none leaves both members NULL. */
    void (*weights_shape)(const struct problem_size *size, uint64_t shape[QMAT_MAX_DIMS]);
    enum qmat_status (*upload_weights)(qmat_device *device, const struct matrices *w,
                                       const struct upload_params *params,
                                       struct device_weights *weights);

    /* Random sources for a benchmark, always the same for a size. `w` must outlive the problem. */
    struct problem (*make_problem)(const struct matrices *w, const struct problem_size *size);

    /* Appends one op to the list. */
    enum qmat_status (*record)(qmat_list *list, const struct op_args *args);

    /* The float64 result, or a sample of it that takes about `budget` multiply-adds. */
    struct reference *(*reference)(const struct problem *problem, uint64_t budget);
    /* The largest error, by reference_compare(), that the numeric contract allows. */
    double (*error_bound)(enum qmat_type type, enum qmat_precision precision);

    /* For the columns TFLOP/s and GB/s. */
    double (*flops)(const struct problem *problem);
    uint64_t (*bytes)(const struct problem *problem);
};

#endif
