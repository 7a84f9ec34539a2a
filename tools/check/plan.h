/* Which tests run: each case that the options name, on each type in its scope. */
#ifndef QMAT_TOOLS_PLAN_H
#define QMAT_TOOLS_PLAN_H

#include "check.h"

struct test {
    const char *subject;
    const struct check_case *row;
    enum qmat_type type;
    bool named; /* in full, and not by a subject or a pattern */
};

struct plan {
    struct list types, precisions;
    bool thorough;
    uint64_t seed, rounds;
    struct test *tests; /* for the caller to free() */
    size_t count;
};

bool list_has(const struct list *list, int64_t value);

/* Exits on wrong usage. */
struct plan plan_make(const struct arguments *arguments);

/* Drops the tests that the device has no setting for, or is too small or too slow for. */
void plan_fit(struct plan *plan, const struct rig *rig);

/* For a trial that names none; ends with 0. */
const uint64_t *plan_batch_sizes(const struct plan *plan, const struct test *test);

#endif
