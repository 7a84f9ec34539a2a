#include "timing.h"

#include "generate.h"
#include "placed.h"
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
    qsort(times, BATCHES, sizeof *times, ascending);
    *us = times[BATCHES / 2];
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

/* Ops on successive copies. All write the same result, so that each waits for the one before. */
struct batch {
    const struct rotation *rotation;
    const struct problem *problem;
    enum qmat_precision precision;
    struct placed x, y, ids;
    qmat_list *list;
};

static enum qmat_status batch_open(struct batch *batch)
{
    qmat_device *device = batch->rotation->device;
    const struct problem *problem = batch->problem;
    const struct placement dense = {0};
    enum qmat_status status =
        placed_create(device, QMAT_TYPE_F32, problem->x_shape, dense, problem->x, &batch->x);
    if (!status)
        status = placed_create(device, QMAT_TYPE_F32, problem->y_shape, dense, NULL, &batch->y);
    return status ? status : qmat_list_create(device, &batch->list);
}

static void batch_close(struct batch *batch)
{
    qmat_list_destroy(batch->list);
    placed_free(&batch->x);
    placed_free(&batch->y);
    placed_free(&batch->ids);
}

static enum qmat_status upload_ids(struct batch *batch, size_t ops)
{
    const struct problem *problem = batch->problem;
    const uint64_t shape[] = {problem->y_shape[1], problem->y_shape[2], ops, 1};
    int32_t *ids = must_alloc(shape[0] * shape[1] * ops, sizeof *ids);
    for (size_t op = 0; op < ops; op++)
        timing_ids(problem, op, ops, ids + op * shape[0] * shape[1]);
    placed_free(&batch->ids);
    enum qmat_status status = placed_create(batch->rotation->device, QMAT_TYPE_I32, shape,
                                            (struct placement){0}, ids, &batch->ids);
    free(ids);
    return status;
}

static enum qmat_status record_op(const struct batch *batch, size_t op)
{
    const struct copy *copy = &batch->rotation->copies[op % batch->rotation->count];
    if (batch->problem->ids) {
        struct qmat_tensor ids = placed_slice(&batch->ids, 2, op, 1);
        return qmat_list_mul_mat_id(
            batch->list,
            QMAT_PARAMS(qmat_mul_mat_id, .weights = copy->packed, .x = &batch->x.tensor,
                        .ids = &ids, .y = &batch->y.tensor, .precision = batch->precision));
    }
    return qmat_list_mul_mat(batch->list,
                             QMAT_PARAMS(qmat_mul_mat, .weights = copy->packed,
                                         .w = copy->packed ? NULL : &copy->plain.tensor,
                                         .x = &batch->x.tensor, .y = &batch->y.tensor,
                                         .precision = batch->precision));
}

static enum qmat_status batch_record(struct batch *batch, size_t ops)
{
    enum qmat_status status = qmat_list_reset(batch->list);
    if (!status && batch->problem->ids)
        status = upload_ids(batch, ops);
    for (size_t op = 0; !status && op < ops; op++)
        status = record_op(batch, op);
    return status;
}

static enum qmat_status batch_run(void *data, double *us)
{
    const struct batch *batch = data;
    uint64_t ns = 0;
    enum qmat_status status = qmat_list_submit(batch->list);
    if (!status)
        status = qmat_list_elapsed(batch->list, &ns);
    *us = (double) ns / 1e3;
    return status;
}

static enum qmat_status batch_judge(const struct batch *batch, const struct reference *reference,
                                    struct measurement *measurement)
{
    const struct problem *problem = batch->problem;
    float *y = must_alloc(problem->y_shape[0] * shape_rows(problem->y_shape), sizeof *y);
    enum qmat_status status = placed_read(&batch->y, y, &measurement->intact);
    measurement->deviation = reference_compare(reference, y);
    measurement->right =
        !status && measurement->intact &&
        measurement->deviation.error <= reference_tolerance(problem->w->type, batch->precision);
    free(y);
    return status;
}

char *measurement_fault(const struct measurement *measurement)
{
    if (!measurement->intact)
        return must_format("wrote outside the result");
    return deviation_text(&measurement->deviation);
}

static enum qmat_status batch_run_one_op(struct batch *batch)
{
    double us = 0;
    enum qmat_status status = batch_open(batch);
    if (!status)
        status = batch_record(batch, 1);
    return status ? status : batch_run(batch, &us);
}

/* The op has run before, so that a driver that compiles late does not mislead the pilot run. */
static enum qmat_status batch_time(struct batch *batch, double warmup, double *op_us)
{
    double us = 0;
    enum qmat_status status = batch_run(batch, &us);
    if (status)
        return status;
    size_t ops = timing_batch_ops(batch->rotation->count, us);
    status = batch_record(batch, ops);
    if (!status)
        status = placed_write(&batch->y, NULL);
    if (!status)
        status = timing_median(batch_run, batch, warmup, &us);
    *op_us = us / (double) ops;
    return status;
}

enum qmat_status rotation_time(const struct rotation *rotation, const struct problem *problem,
                               const struct reference *reference, enum qmat_precision precision,
                               double warmup, struct measurement *measurement)
{
    struct batch batch = {.rotation = rotation, .problem = problem, .precision = precision};
    *measurement = (struct measurement){0};
    enum qmat_status status = batch_run_one_op(&batch);
    if (!status)
        status = batch_time(&batch, warmup, &measurement->us);
    if (!status)
        status = batch_judge(&batch, reference, measurement);
    batch_close(&batch);
    return status;
}

enum qmat_status rotation_check(const struct rotation *rotation, const struct problem *problem,
                                const struct reference *reference, enum qmat_precision precision,
                                struct measurement *measurement)
{
    struct batch batch = {.rotation = rotation, .problem = problem, .precision = precision};
    *measurement = (struct measurement){0};
    enum qmat_status status = batch_run_one_op(&batch);
    if (!status)
        status = batch_judge(&batch, reference, measurement);
    batch_close(&batch);
    return status;
}
