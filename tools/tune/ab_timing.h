/* A/B timing of candidate settings against a baseline, on the same ops. Their runs alternate, so
 * that a drifting clock, or another program on the device, slows both alike. */
#ifndef QMAT_TOOLS_AB_TIMING_H
#define QMAT_TOOLS_AB_TIMING_H

#include "timed_op.h"

#define ROUNDS 11

struct ab_shape {
    struct timed_op *op;
    size_t ops;                                 /* in each list */
    double baseline_us[ROUNDS], ratios[ROUNDS]; /* of the comparison that is under way */
};

struct ab_timing {
    qmat_device *device;
    double tolerated_ratio; /* the largest that a candidate's time may have on any one shape */
    struct ab_shape *shapes;
    size_t count;
    size_t timed;  /* the shapes after so many are verified, and not timed */
    bool baseline; /* which of each op's lists it is */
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

/* Takes ownership of the op. Those that are timed come first. */
void ab_add_shape(struct ab_timing *ab, struct timed_op *op, bool timed);
void ab_free(struct ab_timing *ab);

/* Records one op of the first shape, and runs nothing. */
enum qmat_status ab_dry_run(struct ab_timing *ab, const char *settings);

/* Makes `settings` the baseline without comparing times, if their results are correct. */
enum outcome ab_set_baseline(struct ab_timing *ab, const char *settings);

/* Makes `settings` the baseline if they are correct on every shape, faster beyond noise overall,
 * and slower on no shape. */
enum outcome ab_compare(struct ab_timing *ab, const char *settings);

#endif
