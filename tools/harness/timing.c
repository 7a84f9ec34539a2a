#include "timing.h"

#include "generate.h"
#include "guarded_tensor.h"
#include "util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BATCHES 7

/* Several times the largest cache of each kind of device. */
#define GPU_ROTATION_BYTES 300000000
#define CPU_ROTATION_BYTES 64000000
#define MAX_COPIES 256

/* A batch is long enough to hide its start. It need not go through all copies if that takes longer
 * than SLOW_BATCH_US, since such ops do not wait for memory. */
#define BATCH_US 10e3
#define SLOW_BATCH_US 50e3
#define MAX_BATCH_OPS 512

size_t timing_copies(const struct qmat_device_info *device, uint64_t bytes)
{
    if (device->kind == QMAT_DEVICE_SOFTWARE)
        return 1;
    uint64_t total = device->kind == QMAT_DEVICE_CPU ? CPU_ROTATION_BYTES : GPU_ROTATION_BYTES;
    if (device->memory_bytes)
        total = MIN(total, device->memory_bytes / 4);
    uint64_t each = MAX(bytes, 1);
    return MIN(howmany(total, each), MAX_COPIES);
}

size_t timing_batch_ops(size_t copies, double op_us)
{
    if (op_us * (double) copies > SLOW_BATCH_US)
        return (size_t) ceil(SLOW_BATCH_US / op_us);
    size_t ops = (size_t) fmin(ceil(BATCH_US / op_us), MAX_BATCH_OPS);
    return roundup(ops, copies);
}

void timing_ids(const struct problem *problem, size_t op, size_t ops, int32_t *ids)
{
    const uint64_t *y = problem->y_shape;
    if (op == ops - 1)
        memcpy(ids, problem->ids, shape_rows(y) * sizeof *ids);
    else
        generate_ids(problem->w->shape[2], y[1], y[2], ~(uint64_t) op, ids);
}

static int ascending(const void *a, const void *b)
{
    double left = *(const double *) a;
    double right = *(const double *) b;
    return (left > right) - (left < right);
}

double timing_middle(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

enum qmat_status timing_median(enum qmat_status (*run_batch)(void *data, double *us), void *data,
                               double warmup, double *us)
{
    enum qmat_status status = QMAT_OK;
    double times[BATCHES] = {0};
    double end = seconds_now() + warmup;
    while (!status && seconds_now() < end)
        status = run_batch(data, &times[0]);
    for (int i = 0; !status && i < BATCHES; i++)
        status = run_batch(data, &times[i]);
    *us = timing_middle(times, BATCHES);
    return status;
}

struct copy {
    qmat_weights *packed;
    struct placed plain;
};

struct rotation {
    qmat_device *device;
    char *plugin;
    size_t count;
    struct copy *copies;
};

enum qmat_status rotation_create(qmat_device *device, const struct matrices *w,
                                 const struct rotation_params *params, struct rotation **rotation)
{
    struct rotation *made = must_alloc(1, sizeof *made);
    made->device = device;
    made->count = params->copies ? params->copies
                                 : timing_copies(qmat_device_get_info(device), matrices_bytes(w));
    made->copies = must_alloc(made->count, sizeof *made->copies);

    bool plain = params->op == QMAT_OP_MUL_MAT_PLAIN;
    enum qmat_status status = QMAT_OK;
    for (size_t i = 0; !status && i < made->count; i++) {
        struct copy *copy = &made->copies[i];
        status =
            plain ? placed_create(device, w->type, w->shape,
                                  (struct placement){.interleaved = true}, w->blocks, &copy->plain)
                  : matrices_upload(device, w, params->op, params->strictest, &copy->packed);
    }
    if (status) {
        rotation_free(made);
        *rotation = NULL;
        return status;
    }
    made->plugin = plain ? serving_plugin(device, w->type, params->op)
                         : must_format("%s", qmat_weights_get_info(made->copies[0].packed)->plugin);
    *rotation = made;
    return QMAT_OK;
}

void rotation_free(struct rotation *rotation)
{
    if (!rotation)
        return;
    for (size_t i = 0; i < rotation->count; i++) {
        qmat_weights_destroy(rotation->copies[i].packed);
        placed_free(&rotation->copies[i].plain);
    }
    free(rotation->copies);
    free(rotation->plugin);
    free(rotation);
}

const char *rotation_plugin(const struct rotation *rotation)
{
    return rotation->plugin ? rotation->plugin : "none";
}

/* All ops write the same result, so that each waits for the one before. */
struct series {
    const struct rotation *rotation;
    const struct problem *problem;
    enum qmat_precision precision;
    struct placed x, y, ids;
    qmat_list *list;
    size_t ops;
};

enum qmat_status series_create(const struct rotation *rotation, const struct problem *problem,
                               enum qmat_precision precision, struct series **made)
{
    struct series *series = *made = must_alloc(1, sizeof *series);
    *series = (struct series){.rotation = rotation, .problem = problem, .precision = precision};
    qmat_device *device = rotation->device;
    const struct placement dense = {0};
    enum qmat_status status =
        placed_create(device, QMAT_TYPE_F32, problem->x_shape, dense, problem->x, &series->x);
    if (!status)
        status = placed_create(device, QMAT_TYPE_F32, problem->y_shape, dense, NULL, &series->y);
    return status ? status : qmat_list_create(device, &series->list);
}

void series_free(struct series *series)
{
    if (!series)
        return;
    qmat_list_destroy(series->list);
    placed_free(&series->x);
    placed_free(&series->y);
    placed_free(&series->ids);
    free(series);
}

static enum qmat_status upload_ids(struct series *series, size_t ops)
{
    const struct problem *problem = series->problem;
    const uint64_t shape[] = {problem->y_shape[1], problem->y_shape[2], ops, 1};
    int32_t *ids = must_alloc(shape[0] * shape[1] * ops, sizeof *ids);
    for (size_t op = 0; op < ops; op++)
        timing_ids(problem, op, ops, ids + op * shape[0] * shape[1]);
    placed_free(&series->ids);
    enum qmat_status status = placed_create(series->rotation->device, QMAT_TYPE_I32, shape,
                                            (struct placement){0}, ids, &series->ids);
    free(ids);
    return status;
}

static enum qmat_status record_op(const struct series *series, size_t op)
{
    const struct copy *copy = &series->rotation->copies[op % series->rotation->count];
    if (series->problem->ids) {
        struct qmat_tensor ids = placed_slice(&series->ids, 2, op, 1);
        return qmat_list_mul_mat_id(
            series->list,
            QMAT_PARAMS(qmat_mul_mat_id, .weights = copy->packed, .x = &series->x.tensor,
                        .ids = &ids, .y = &series->y.tensor, .precision = series->precision));
    }
    return qmat_list_mul_mat(series->list,
                             QMAT_PARAMS(qmat_mul_mat, .weights = copy->packed,
                                         .w = copy->packed ? NULL : &copy->plain.tensor,
                                         .x = &series->x.tensor, .y = &series->y.tensor,
                                         .precision = series->precision));
}

enum qmat_status series_record(struct series *series, size_t ops)
{
    series->ops = ops;
    enum qmat_status status = qmat_list_reset(series->list);
    if (!status && series->problem->ids)
        status = upload_ids(series, ops);
    for (size_t op = 0; !status && op < ops; op++)
        status = record_op(series, op);
    return status;
}

enum qmat_status series_run(struct series *series, double *op_us)
{
    uint64_t ns = 0;
    enum qmat_status status = qmat_list_submit(series->list);
    if (!status)
        status = qmat_list_elapsed(series->list, &ns);
    *op_us = (double) ns / 1e3 / (double) series->ops;
    return status;
}

/* The op runs twice, so that a driver that compiles late does not mislead. */
enum qmat_status series_pilot(struct series *series, size_t *ops)
{
    double us = 0;
    enum qmat_status status = series_run(series, &us);
    if (!status)
        status = series_run(series, &us);
    *ops = timing_batch_ops(series->rotation->count, us);
    return status;
}

static enum qmat_status series_judge(const struct series *series, const struct reference *reference,
                                     struct measurement *measurement)
{
    const struct problem *problem = series->problem;
    float *y = must_alloc(problem->y_shape[0] * shape_rows(problem->y_shape), sizeof *y);
    enum qmat_status status = placed_read(&series->y, y, &measurement->intact);
    measurement->deviation = reference_compare(reference, y);
    measurement->right =
        !status && measurement->intact &&
        measurement->deviation.error <= mul_mat_error_bound(problem->w->type, series->precision);
    free(y);
    return status;
}

char *measurement_fault(const struct measurement *measurement)
{
    if (!measurement->intact)
        return must_format("wrote outside the result");
    return deviation_text(&measurement->deviation);
}

enum qmat_status series_check(struct series *series, const struct reference *reference,
                              struct measurement *measurement)
{
    double us = 0;
    *measurement = (struct measurement){0};
    enum qmat_status status = placed_write(&series->y, NULL);
    if (!status)
        status = series_run(series, &us);
    return status ? status : series_judge(series, reference, measurement);
}

static enum qmat_status run_for_median(void *series, double *op_us)
{
    return series_run(series, op_us);
}

static enum qmat_status series_time(struct series *series, double warmup, double *op_us)
{
    size_t ops = 0;
    enum qmat_status status = series_record(series, 1);
    if (!status)
        status = series_pilot(series, &ops);
    if (!status)
        status = series_record(series, ops);
    if (!status)
        status = placed_write(&series->y, NULL);
    return status ? status : timing_median(run_for_median, series, warmup, op_us);
}

enum qmat_status rotation_time(const struct rotation *rotation, const struct problem *problem,
                               const struct reference *reference, enum qmat_precision precision,
                               double warmup, struct measurement *measurement)
{
    struct series *series = NULL;
    *measurement = (struct measurement){0};
    enum qmat_status status = series_create(rotation, problem, precision, &series);
    if (!status)
        status = series_time(series, warmup, &measurement->us);
    if (!status)
        status = series_judge(series, reference, measurement);
    series_free(series);
    return status;
}

enum qmat_status rotation_check(const struct rotation *rotation, const struct problem *problem,
                                const struct reference *reference, enum qmat_precision precision,
                                struct measurement *measurement)
{
    struct series *series = NULL;
    *measurement = (struct measurement){0};
    enum qmat_status status = series_create(rotation, problem, precision, &series);
    if (!status)
        status = series_record(series, 1);
    if (!status)
        status = series_check(series, reference, measurement);
    series_free(series);
    return status;
}
