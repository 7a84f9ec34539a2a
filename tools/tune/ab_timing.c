#include "ab_timing.h"

#include "tools/harness/util.h"

#include <math.h>

/* A challenger must take less than this of the holder's time, in all rounds but one. Were the two
 * alike, chance would do that less than once in 170 duels, however noisy the device. */
#define WINNING_RATIO 0.98
#define ROUNDS 11
/* The most that it may take on any one shape. */
#define TOLERATED_RATIO 1.03

/* Most challengers are seen to be no better after a few turns on one shape. */
#define SCREENING_ROUNDS 3
#define HOPELESS_RATIO 2.0

static enum outcome outcome_of(enum qmat_status status, enum outcome otherwise)
{
    if (status == QMAT_DEVICE_LOST)
        return OUTCOME_DEVICE_LOST;
    return status ? OUTCOME_FAILED : otherwise;
}

enum qmat_status duel_add_shape(struct duel *duel, const struct rotation *rotation,
                                struct problem problem, enum qmat_precision precision)
{
    if (duel->shapes[0].rotation)
        duel->timed++;
    struct shape *shape = &duel->shapes[duel->timed];
    *shape = (struct shape){.rotation = rotation, .problem = problem, .ops = 1};
    shape->reference = reference_create(&shape->problem, REFERENCE_USUAL);
    enum qmat_status status = series_create(rotation, &shape->problem, precision, &shape->holder);
    return status ? status
                  : series_create(rotation, &shape->problem, precision, &shape->challenger);
}

void duel_free(struct duel *duel)
{
    for (struct shape *shape = duel->shapes; shape <= duel->shapes + duel->timed; shape++) {
        series_free(shape->holder);
        series_free(shape->challenger);
        reference_free(shape->reference);
        problem_free(&shape->problem);
    }
}

enum qmat_status duel_probe(struct duel *duel, const char *settings)
{
    enum qmat_status status = qmat_device_set(duel->device, settings);
    return status ? status : series_record(duel->shapes[0].challenger, 1);
}

/* A shape that refuses the settings gets the defaults, as it would in a host. */
static enum qmat_status record(const struct duel *duel, const struct shape *shape,
                               const char *settings)
{
    enum qmat_status status = qmat_device_set(duel->device, settings);
    if (!status)
        status = series_record(shape->challenger, shape->ops);
    if (status != QMAT_UNSUPPORTED)
        return status;
    status = qmat_device_set(duel->device, "");
    return status ? status : series_record(shape->challenger, shape->ops);
}

/* The timed shapes have been recorded. */
static enum outcome check_and_seat(struct duel *duel, const char *settings)
{
    enum qmat_status status = record(duel, &duel->shapes[duel->timed], settings);
    struct measurement measurement = {.right = true};
    for (size_t i = 0; i <= duel->timed && !status && measurement.right; i++)
        status = series_check(duel->shapes[i].challenger, duel->shapes[i].reference, &measurement);
    if (status || !measurement.right)
        return outcome_of(status, OUTCOME_WRONG);
    for (struct shape *shape = duel->shapes; shape <= duel->shapes + duel->timed; shape++) {
        struct series *former = shape->holder;
        shape->holder = shape->challenger;
        shape->challenger = former;
    }
    return OUTCOME_WON;
}

enum outcome duel_seat(struct duel *duel, const char *settings)
{
    enum qmat_status status = QMAT_OK;
    for (struct shape *shape = duel->shapes; shape < duel->shapes + duel->timed && !status;
         shape++) {
        shape->ops = 1;
        status = record(duel, shape, settings);
        if (!status)
            status = series_pilot(shape->challenger, &shape->ops);
        if (!status)
            status = record(duel, shape, settings);
    }
    return status ? outcome_of(status, OUTCOME_FAILED) : check_and_seat(duel, settings);
}

/* The two go first in turn, since clocks rise under load and the second would gain by it. */
static enum qmat_status take_turns(const struct shape *shape, size_t round, double *holder_us,
                                   double *challenger_us)
{
    enum qmat_status status = round % 2 ? series_run(shape->holder, holder_us) : QMAT_OK;
    if (!status)
        status = series_run(shape->challenger, challenger_us);
    return status || round % 2 ? status : series_run(shape->holder, holder_us);
}

static enum qmat_status screen(const struct shape *shape, bool *promising)
{
    /* The device has stood idle while the kernel compiled, and a driver may compile late. */
    double holder_us = 0;
    double challenger_us = 0;
    enum qmat_status status = take_turns(shape, 0, &holder_us, &challenger_us);
    double ratios[SCREENING_ROUNDS] = {0};
    *promising = false;
    for (size_t round = 0; round < SCREENING_ROUNDS && !status; round++) {
        status = take_turns(shape, round + 1, &holder_us, &challenger_us);
        ratios[round] = challenger_us / holder_us;
        if (!(ratios[round] < HOPELESS_RATIO))
            return status;
    }
    *promising = timing_middle(ratios, SCREENING_ROUNDS) < WINNING_RATIO;
    return status;
}

static enum qmat_status contest(struct duel *duel, bool *won)
{
    double holder_us[MAX_SHAPES][ROUNDS] = {0};
    double ratios[MAX_SHAPES][ROUNDS] = {0};
    double weight = 1 / (double) duel->timed;
    size_t rounds_lost = 0;
    *won = false;
    for (size_t round = 0; round < ROUNDS; round++) {
        double ratio = 1;
        for (size_t i = 0; i < duel->timed; i++) {
            double us = 0;
            enum qmat_status status =
                take_turns(&duel->shapes[i], round, &holder_us[i][round], &us);
            if (status)
                return status;
            ratios[i][round] = us / holder_us[i][round];
            ratio *= pow(ratios[i][round], weight);
        }
        if (!(ratio < WINNING_RATIO) && ++rounds_lost > 1)
            return QMAT_OK;
    }

    *won = true;
    duel->holder_us = duel->challenger_us = 1;
    for (size_t i = 0; i < duel->timed; i++) {
        double ratio = timing_middle(ratios[i], ROUNDS);
        double us = timing_middle(holder_us[i], ROUNDS);
        *won &= ratio <= TOLERATED_RATIO;
        duel->holder_us *= pow(us, weight);
        duel->challenger_us *= pow(us * ratio, weight);
    }
    return QMAT_OK;
}

enum outcome duel_challenge(struct duel *duel, const char *settings)
{
    bool ahead = false;
    enum qmat_status status = record(duel, &duel->shapes[0], settings);
    if (!status)
        status = screen(&duel->shapes[0], &ahead);
    for (size_t i = 1; i < duel->timed && ahead && !status; i++)
        status = record(duel, &duel->shapes[i], settings);
    if (!status && ahead)
        status = contest(duel, &ahead);
    return status || !ahead ? outcome_of(status, OUTCOME_LOST) : check_and_seat(duel, settings);
}
