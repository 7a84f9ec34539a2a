#include "timing.h"

#include "util.h"

#include <math.h>
#include <stdlib.h>

#define BATCHES 7

/* All copies together: several times the largest cache of each kind of device. */
#define GPU_COPIES_BYTES 300000000
#define CPU_COPIES_BYTES 64000000
#define MAX_COPIES 256

/* A batch is long enough to hide the cost of submitting it. It need not go through all copies if
 * that takes longer than SLOW_BATCH_US, since such ops are not bound by memory. */
#define BATCH_US 10e3
#define SLOW_BATCH_US 50e3
#define MAX_BATCH_OPS 512

size_t timing_copies(const struct qmat_device_info *device, uint64_t bytes)
{
    if (device->kind == QMAT_DEVICE_SOFTWARE)
        return 1;
    uint64_t total = device->kind == QMAT_DEVICE_CPU ? CPU_COPIES_BYTES : GPU_COPIES_BYTES;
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

static int ascending(const void *a, const void *b)
{
    double left = *(const double *) a;
    double right = *(const double *) b;
    return (left > right) - (left < right);
}

double median_of(double *values, size_t count)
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
    *us = median_of(times, BATCHES);
    return status;
}

static enum qmat_status run_list(void *list, double *us)
{
    uint64_t ns = 0;
    enum qmat_status status = qmat_list_submit(list);
    if (!status)
        status = qmat_list_elapsed(list, &ns);
    *us = (double) ns / 1e3;
    return status;
}

enum qmat_status timing_op(const struct batch_recorder *recorder, double warmup, double *us)
{
    enum qmat_status status = recorder->record(recorder->data, 1);
    /* Twice, because some drivers compile a kernel only when it first runs. */
    for (int i = 0; !status && i < 2; i++)
        status = run_list(recorder->list, us);
    if (status)
        return status;
    const size_t ops = timing_batch_ops(recorder->copies, *us);
    status = recorder->record(recorder->data, ops);
    if (!status)
        status = recorder->reset(recorder->data);
    if (!status)
        status = timing_median(run_list, recorder->list, warmup, us);
    *us /= (double) ops;
    return status;
}
