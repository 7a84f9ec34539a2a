/* The conformance suite. A test case is a row in the table of a group, and each op's descriptor
 * lists its groups. A case runs once for each type in its scope, as one TAP test, and covers every
 * precision within that. */
#ifndef QMAT_TOOLS_CHECK_H
#define QMAT_TOOLS_CHECK_H

#include "test_devices.h"
#include "tools/harness/op.h"

/* The types that a case runs on. Every kernel variant is a pipeline to compile, so what does not
 * depend on the format runs on few types. --thorough widens the first four to every type, and the
 * last to every float type. */
enum scope {
    EVERY_TYPE,
    EACH_FAMILY,   /* the floats, and a type or two of each family */
    TWO_TYPES,     /* f16 and q8_0 */
    SIMPLE_BLOCKS, /* q4_0 and q8_0 */
    FLOAT_TYPES,
    ONE_FLOAT, /* f16 */

    /* For nodes. --thorough widens these two to every float type: */
    ONE_F32,
    F32_AND_F16,
    /* these four to every row type: */
    F16_CACHE,
    Q8_0_CACHE,
    F16_AND_Q8_0,
    CACHE_TYPES, /* the floats, q8_0 and q4_0 */
    /* and leaves these as they are: */
    ROW_TYPES, /* the floats, and the six quantized types that qmat.h names */
    ONLY_F32,
    HALF_TYPES,  /* f16 and bf16 */
    WIDE_FLOATS, /* f32 and bf16 */
};

/* The state of one running test. */
struct check {
    const struct op *op;
    struct test_devices *devices;
    qmat_device *device;
    enum qmat_type type;
    struct list precisions;
    const uint64_t *batch_sizes; /* for a case that names none; ends with 0 */
    uint64_t seed;               /* of the latest round, or 0 */
    char *plugins;               /* those that ran the ops, separated by commas */
    const char *partial_plugin;  /* the one that is under test, or NULL */
    bool reached_partial_plugin;
    char **failures;
    size_t failure_count;
    bool device_lost;
    bool strict;             /* a node that is declined fails the test */
    size_t served, declined; /* how many of the test's nodes */
    char *first_decline;
};

struct test_case {
    const char *name;
    enum scope scope;
    bool exact_only;
    /* An op kind that plugins need not offer. Without it the case runs only if named in full. */
    enum qmat_op_kind needs;
    /* The case runs with this limit lowered, on the devices that have such a setting. */
    const struct device_limit *limit;
    /* Set for a huge case: the device memory that it needs, at least. It runs on real GPUs with
     * twice as much, and elsewhere only if it is named in full. */
    uint64_t (*huge_bytes)(const void *params, enum qmat_type type);
    /* For a random case, in place of `run`. It is called for each seed until one fails. */
    void (*round)(struct check *check, uint64_t seed);
    /* NULL: the op's `run_test_case`. */
    void (*run)(struct check *check, const void *params);
    const void *params; /* a struct of the op's own */
};

struct test_group {
    const char *name;
    const struct test_case *cases; /* ends with a row that has no name */
};

/* Fails the test, which goes on running. */
void check_fail(struct check *check, const char *format, ...) QMAT_PRINTF(2);

/* Fails the test, with the library's message, unless `status` is QMAT_OK. */
bool check_ok(struct check *check, enum qmat_status status);

/* Counts a node that was just refused as QMAT_UNSUPPORTED. */
void check_decline(struct check *check, const char *label);

/* Adds a plugin to the test's name, unless it is NULL. */
void check_note_plugin(struct check *check, const char *plugin);

/* Submits the list and waits for it. Adds the plugin of its latest product to the test's name. */
bool check_run(struct check *check, qmat_list *list);

/* Adds the plugin that is selected for `op` to the test's name, if the test packs no weights. */
void check_note_selected_plugin(struct check *check, enum qmat_op_kind op);

/* matrices_upload() that adds the plugin to the test's name. NULL after a failure. */
qmat_weights *check_upload(struct check *check, const struct matrices *w, enum qmat_op_kind op,
                           enum qmat_precision strictest);

/* Fails the test, with a message that starts with `label`, unless the dense result `y` is within
 * the op's error bound. */
void check_result(struct check *check, const struct op *op, const struct reference *reference,
                  enum qmat_precision precision, const float *y, const char *label);

struct check_problem_params {
    const struct op *op;
    const struct problem *problem;
    const struct reference *reference;
    enum qmat_precision precision;
    uint64_t n; /* the batch size: the problem's tokens are split among ops of this many */
    struct placement w_at;
    struct operand_placements at;
    bool twice;        /* a second run must give the same bits */
    const char *label; /* starts each message */
};

/* Runs a problem on guarded tensors, reads the dense result into `y`, and checks it and its guards.
 * Returns false if there is no result. */
bool check_problem(struct check *check, const struct check_problem_params *params, float *y);

#endif
