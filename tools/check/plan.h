/* Which tests run: each case that the options name, on each type in its scope. */
#ifndef QMAT_TOOLS_PLAN_H
#define QMAT_TOOLS_PLAN_H

#include "check.h"

struct test {
    const struct op *op;
    const char *group;
    const struct test_case *row;
    enum qmat_type type;
    bool named;    /* in full, and not by a group or a pattern */
    bool required; /* the user asked for its op, so something must serve that */
};

struct plan {
    struct list ops; /* indices into op_registry */
    struct list types, precisions;
    bool thorough, strict;
    struct list unoffered;      /* the ops that plan_fit() dropped, because no plugin offers them */
    const char *partial_plugin; /* see partial_plugin.h; or NULL */
    uint64_t seed, rounds;
    struct test *tests; /* for the caller to free() */
    size_t count;
};

/* Exits on wrong usage. */
struct plan plan_make(const struct arguments *arguments);

/* Drops the tests that the device has no setting for, or is too small or too slow for, and those of
 * nodes that are neither offered nor required. */
void plan_fit(struct plan *plan, const struct test_devices *devices);

/* The batch sizes for a case that names none; ends with 0. */
const uint64_t *plan_batch_sizes(const struct plan *plan, const struct test *test);

#endif
