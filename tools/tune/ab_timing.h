/* A/B timing of candidate settings against a baseline, on the same ops. Their runs alternate, so
 * that a drifting clock, or another program on the device, slows both alike. */
#ifndef QMAT_TOOLS_AB_TIMING_H
#define QMAT_TOOLS_AB_TIMING_H

#include "tools/harness/profiler.h"

#define MAX_SHAPES 8

struct ab_shape {
    struct problem problem;
    struct reference *reference;
    struct timed_list *baseline, *candidate;
    size_t ops; /* in each list */
};

struct ab_timing {
    qmat_device *device;
    const struct op *op;
    /* The last shape is small and has partial tiles. It is verified, and not timed. */
    struct ab_shape shapes[MAX_SHAPES + 1];
    size_t timed; /* the number of shapes before that one */
    /* From the latest comparison that ran all its rounds: the time of one op, as the geometric mean
     * over the shapes. */
    double baseline_us, candidate_us;
};

enum outcome {
    OUTCOME_ACCEPTED, /* the settings are now the baseline */
    OUTCOME_NOT_FASTER,
    OUTCOME_WRONG,
    OUTCOME_FAILED, /* the driver could not build or run it; see qmat_last_error() */
    OUTCOME_DEVICE_LOST,
};

/* Takes ownership of the problem. Call ab_free() even after a failure. */
enum qmat_status ab_add_shape(struct ab_timing *ab, const struct profiler *profiler,
                              struct problem problem, enum qmat_precision precision);
void ab_free(struct ab_timing *ab);

/* Records one op of the first shape, and runs nothing. */
enum qmat_status ab_dry_run(struct ab_timing *ab, const char *settings);

/* Makes `settings` the baseline without comparing times, if their results are correct. */
enum outcome ab_set_baseline(struct ab_timing *ab, const char *settings);

/* Makes `settings` the baseline if they are correct on every shape, faster beyond noise overall,
 * and slower on no shape. */
enum outcome ab_compare(struct ab_timing *ab, const char *settings);

#endif
