#include "ab_timing.h"

#include "tools/harness/util.h"

#include <math.h>

/* A candidate must take less than this fraction of the baseline's time, in all rounds but one. For
 * two equally fast settings, that happens by chance in under 1 of 170 comparisons, however noisy
 * the device is. */
#define REQUIRED_RATIO 0.98
#define ROUNDS 11
/* The largest ratio that it may have on any one shape. */
#define TOLERATED_RATIO 1.03

/* A few rounds on one shape are enough to reject most candidates. */
#define SCREENING_ROUNDS 3
#define HOPELESS_RATIO 2.0

static enum outcome outcome_of(enum qmat_status status, enum outcome otherwise)
{
    if (status == QMAT_DEVICE_LOST)
        return OUTCOME_DEVICE_LOST;
    return status ? OUTCOME_FAILED : otherwise;
}

enum qmat_status ab_add_shape(struct ab_timing *ab, const struct profiler *profiler,
                              struct problem problem, enum qmat_precision precision)
{
    if (ab->shapes[0].reference)
        ab->timed++;
    struct ab_shape *shape = &ab->shapes[ab->timed];
    *shape = (struct ab_shape){.problem = problem, .ops = 1};
    shape->reference = ab->op->reference(&shape->problem, REFERENCE_DEFAULT);
    enum qmat_status status =
        timed_list_create(profiler, &shape->problem, precision, &shape->baseline);
    return status ? status
                  : timed_list_create(profiler, &shape->problem, precision, &shape->candidate);
}

void ab_free(struct ab_timing *ab)
{
    for (struct ab_shape *shape = ab->shapes; shape <= ab->shapes + ab->timed; shape++) {
        timed_list_free(shape->baseline);
        timed_list_free(shape->candidate);
        reference_free(shape->reference);
        problem_free(&shape->problem);
    }
}

enum qmat_status ab_dry_run(struct ab_timing *ab, const char *settings)
{
    enum qmat_status status = qmat_device_set(ab->device, settings);
    return status ? status : timed_list_record(ab->shapes[0].candidate, 1);
}

/* A shape that refuses the settings gets the defaults, as it would in a host. */
static enum qmat_status record(const struct ab_timing *ab, const struct ab_shape *shape,
                               const char *settings)
{
    enum qmat_status status = qmat_device_set(ab->device, settings);
    if (!status)
        status = timed_list_record(shape->candidate, shape->ops);
    if (status != QMAT_UNSUPPORTED)
        return status;
    status = qmat_device_set(ab->device, "");
    return status ? status : timed_list_record(shape->candidate, shape->ops);
}

/* Makes the candidate the baseline if its results are correct. Its lists for the timed shapes must
 * have been recorded. */
static enum outcome verify_and_accept(struct ab_timing *ab, const char *settings)
{
    enum qmat_status status = record(ab, &ab->shapes[ab->timed], settings);
    struct measurement measurement = {.correct = true};
    for (size_t i = 0; i <= ab->timed && !status && measurement.correct; i++)
        status = timed_list_verify(ab->shapes[i].candidate, ab->shapes[i].reference, &measurement);
    if (status || !measurement.correct)
        return outcome_of(status, OUTCOME_WRONG);
    for (struct ab_shape *shape = ab->shapes; shape <= ab->shapes + ab->timed; shape++) {
        struct timed_list *former = shape->baseline;
        shape->baseline = shape->candidate;
        shape->candidate = former;
    }
    return OUTCOME_ACCEPTED;
}

enum outcome ab_set_baseline(struct ab_timing *ab, const char *settings)
{
    enum qmat_status status = QMAT_OK;
    for (struct ab_shape *shape = ab->shapes; shape < ab->shapes + ab->timed && !status; shape++) {
        shape->ops = 1;
        status = record(ab, shape, settings);
        if (!status)
            status = timed_list_calibrate(shape->candidate, &shape->ops);
        if (!status)
            status = record(ab, shape, settings);
    }
    return status ? outcome_of(status, OUTCOME_FAILED) : verify_and_accept(ab, settings);
}

/* Runs both lists. The order alternates, since clocks rise under load and favour the second. */
static enum qmat_status run_pair(const struct ab_shape *shape, size_t round, double *baseline_us,
                                 double *candidate_us)
{
    enum qmat_status status = round % 2 ? timed_list_run(shape->baseline, baseline_us) : QMAT_OK;
    if (!status)
        status = timed_list_run(shape->candidate, candidate_us);
    return status || round % 2 ? status : timed_list_run(shape->baseline, baseline_us);
}

static enum qmat_status screen(const struct ab_shape *shape, bool *promising)
{
    /* The first run is discarded: the device was idle while the kernel compiled, and some drivers
     * compile only now. */
    double baseline_us = 0;
    double candidate_us = 0;
    enum qmat_status status = run_pair(shape, 0, &baseline_us, &candidate_us);
    double ratios[SCREENING_ROUNDS] = {0};
    *promising = false;
    for (size_t round = 0; round < SCREENING_ROUNDS && !status; round++) {
        status = run_pair(shape, round + 1, &baseline_us, &candidate_us);
        ratios[round] = candidate_us / baseline_us;
        if (!(ratios[round] < HOPELESS_RATIO))
            return status;
    }
    *promising = median_of(ratios, SCREENING_ROUNDS) < REQUIRED_RATIO;
    return status;
}

static enum qmat_status time_all_rounds(struct ab_timing *ab, bool *faster)
{
    double baseline_us[MAX_SHAPES][ROUNDS] = {0};
    double ratios[MAX_SHAPES][ROUNDS] = {0};
    double weight = 1 / (double) ab->timed;
    size_t slow_rounds = 0;
    *faster = false;
    for (size_t round = 0; round < ROUNDS; round++) {
        double ratio = 1;
        for (size_t i = 0; i < ab->timed; i++) {
            double us = 0;
            enum qmat_status status = run_pair(&ab->shapes[i], round, &baseline_us[i][round], &us);
            if (status)
                return status;
            ratios[i][round] = us / baseline_us[i][round];
            ratio *= pow(ratios[i][round], weight);
        }
        if (!(ratio < REQUIRED_RATIO) && ++slow_rounds > 1)
            return QMAT_OK;
    }

    *faster = true;
    ab->baseline_us = ab->candidate_us = 1;
    for (size_t i = 0; i < ab->timed; i++) {
        double ratio = median_of(ratios[i], ROUNDS);
        double us = median_of(baseline_us[i], ROUNDS);
        *faster &= ratio <= TOLERATED_RATIO;
        ab->baseline_us *= pow(us, weight);
        ab->candidate_us *= pow(us * ratio, weight);
    }
    return QMAT_OK;
}

enum outcome ab_compare(struct ab_timing *ab, const char *settings)
{
    bool faster = false;
    enum qmat_status status = record(ab, &ab->shapes[0], settings);
    if (!status)
        status = screen(&ab->shapes[0], &faster);
    for (size_t i = 1; i < ab->timed && faster && !status; i++)
        status = record(ab, &ab->shapes[i], settings);
    if (!status && faster)
        status = time_all_rounds(ab, &faster);
    return status || !faster ? outcome_of(status, OUTCOME_NOT_FASTER)
                             : verify_and_accept(ab, settings);
}
