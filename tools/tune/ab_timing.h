/* Two sets of settings, timed against each other on the same ops. They take turns, so that a clock
 * that drifts or another program on the device slows both alike. */
#ifndef QMAT_TOOLS_TUNE_DUEL_H
#define QMAT_TOOLS_TUNE_DUEL_H

#include "tools/harness/timing.h"

#define MAX_SHAPES 8

struct shape {
    const struct rotation *rotation;
    struct problem problem;
    struct reference *reference;
    struct series *holder, *challenger;
    size_t ops; /* in a series */
};

struct duel {
    qmat_device *device;
    /* The last shape is small and ends inside tiles. It is checked, and not timed. */
    struct shape shapes[MAX_SHAPES + 1];
    size_t timed;
    /* Of the latest duel that came as far: the geometric means over the shapes, for one op. */
    double holder_us, challenger_us;
};

enum outcome {
    OUTCOME_WON,
    OUTCOME_LOST,
    OUTCOME_WRONG,
    OUTCOME_FAILED, /* the driver could not build or run it; see qmat_last_error() */
    OUTCOME_DEVICE_LOST,
};

/* Takes the problem over. Call duel_free() even after a failure. */
enum qmat_status duel_add_shape(struct duel *duel, const struct rotation *rotation,
                                struct problem problem, enum qmat_precision precision);
void duel_free(struct duel *duel);

/* Records one op of the first shape, and runs nothing. */
enum qmat_status duel_probe(struct duel *duel, const char *settings);

/* Makes `settings` the holder without a contest, if their results are right. */
enum outcome duel_seat(struct duel *duel, const char *settings);

/* `settings` become the holder if they are right on every shape, faster beyond noise on the whole,
 * and slower on none. */
enum outcome duel_challenge(struct duel *duel, const char *settings);

#endif
