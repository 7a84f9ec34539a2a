#include "ab_timing.h"

#include "tools/harness/timing.h"
#include "tools/harness/util.h"

#include <math.h>
#include <stdlib.h>

/* A candidate must take less than this fraction of the baseline's time, in all rounds but one. For
 * two equally fast settings, that happens by chance in under 1 of 170 comparisons, however noisy
 * the device is. */
#define REQUIRED_RATIO 0.98

/* A few rounds on one shape are enough to reject most candidates. */
#define SCREENING_ROUNDS 3
#define HOPELESS_RATIO 2.0

static enum outcome outcome_of(enum qmat_status status, enum outcome otherwise)
{
    if (status == QMAT_DEVICE_LOST)
        return OUTCOME_DEVICE_LOST;
    return status ? OUTCOME_FAILED : otherwise;
}

void ab_add_shape(struct ab_timing *ab, struct timed_op *op, bool timed)
{
    ab->shapes = must_grow(ab->shapes, ab->count, sizeof *ab->shapes);
    ab->shapes[ab->count++] = (struct ab_shape){op, .ops = 1};
    ab->timed += timed;
}

void ab_free(struct ab_timing *ab)
{
    for (size_t i = 0; i < ab->count; i++)
        timed_op_free(ab->shapes[i].op);
    free(ab->shapes);
}

enum qmat_status ab_dry_run(struct ab_timing *ab, const char *settings)
{
    enum qmat_status status = qmat_device_set(ab->device, settings);
    return status ? status : timed_op_record(ab->shapes[0].op, !ab->baseline, 1);
}

/* A shape that refuses the settings gets the defaults, as it would in a host. */
static enum qmat_status record(const struct ab_timing *ab, const struct ab_shape *shape,
                               const char *settings)
{
    enum qmat_status status = qmat_device_set(ab->device, settings);
    if (!status)
        status = timed_op_record(shape->op, !ab->baseline, shape->ops);
    if (status != QMAT_UNSUPPORTED)
        return status;
    status = qmat_device_set(ab->device, "");
    return status ? status : timed_op_record(shape->op, !ab->baseline, shape->ops);
}

/* Makes the candidate the baseline if its results are correct. Its lists for the timed shapes must
 * have been recorded. */
static enum outcome verify_and_accept(struct ab_timing *ab, const char *settings)
{
    for (size_t i = 0; i < ab->count; i++) {
        struct verdict verdict = {0};
        enum qmat_status status = i < ab->timed ? QMAT_OK : record(ab, &ab->shapes[i], settings);
        if (!status)
            status = timed_op_verify(ab->shapes[i].op, !ab->baseline, &verdict);
        const bool wrong = verdict.failure;
        free(verdict.failure);
        if (status || wrong)
            return outcome_of(status, OUTCOME_WRONG);
    }
    ab->baseline = !ab->baseline;
    return OUTCOME_ACCEPTED;
}

enum outcome ab_set_baseline(struct ab_timing *ab, const char *settings)
{
    enum qmat_status status = QMAT_OK;
    for (struct ab_shape *shape = ab->shapes; shape < ab->shapes + ab->timed && !status; shape++) {
        shape->ops = 1;
        status = record(ab, shape, settings);
        if (!status)
            status = timed_op_calibrate(shape->op, !ab->baseline, &shape->ops);
        if (!status)
            status = record(ab, shape, settings);
    }
    return status ? outcome_of(status, OUTCOME_FAILED) : verify_and_accept(ab, settings);
}

/* Runs both lists. The order alternates, since clocks rise under load and favour the second. */
static enum qmat_status run_pair(const struct ab_timing *ab, size_t shape, size_t round,
                                 double *baseline_us, double *candidate_us)
{
    struct timed_op *op = ab->shapes[shape].op;
    enum qmat_status status = round % 2 ? timed_op_run(op, ab->baseline, baseline_us) : QMAT_OK;
    if (!status)
        status = timed_op_run(op, !ab->baseline, candidate_us);
    return status || round % 2 ? status : timed_op_run(op, ab->baseline, baseline_us);
}

static enum qmat_status screen(const struct ab_timing *ab, bool *promising)
{
    /* The first run is discarded: the device was idle while the kernel compiled, and some drivers
     * compile only now. */
    double baseline_us = 0;
    double candidate_us = 0;
    enum qmat_status status = run_pair(ab, 0, 0, &baseline_us, &candidate_us);
    double ratios[SCREENING_ROUNDS] = {0};
    *promising = false;
    for (size_t round = 0; round < SCREENING_ROUNDS && !status; round++) {
        status = run_pair(ab, 0, round + 1, &baseline_us, &candidate_us);
        ratios[round] = candidate_us / baseline_us;
        if (!(ratios[round] < HOPELESS_RATIO))
            return status;
    }
    *promising = median_of(ratios, SCREENING_ROUNDS) < REQUIRED_RATIO;
    return status;
}

static enum qmat_status time_all_rounds(struct ab_timing *ab, bool *faster)
{
    double weight = 1 / (double) ab->timed;
    size_t slow_rounds = 0;
    *faster = false;
    for (size_t round = 0; round < ROUNDS; round++) {
        double ratio = 1;
        for (size_t i = 0; i < ab->timed; i++) {
            struct ab_shape *shape = &ab->shapes[i];
            double us = 0;
            enum qmat_status status = run_pair(ab, i, round, &shape->baseline_us[round], &us);
            if (status)
                return status;
            shape->ratios[round] = us / shape->baseline_us[round];
            ratio *= pow(shape->ratios[round], weight);
        }
        if (!(ratio < REQUIRED_RATIO) && ++slow_rounds > 1)
            return QMAT_OK;
    }

    *faster = true;
    ab->baseline_us = ab->candidate_us = 1;
    for (size_t i = 0; i < ab->timed; i++) {
        double ratio = median_of(ab->shapes[i].ratios, ROUNDS);
        double us = median_of(ab->shapes[i].baseline_us, ROUNDS);
        *faster &= ratio <= ab->tolerated_ratio;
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
        status = screen(ab, &faster);
    for (size_t i = 1; i < ab->timed && faster && !status; i++)
        status = record(ab, &ab->shapes[i], settings);
    if (!status && faster)
        status = time_all_rounds(ab, &faster);
    return status || !faster ? outcome_of(status, OUTCOME_NOT_FASTER)
                             : verify_and_accept(ab, settings);
}
