/* The timing method, in parts, so that qmat (profiler.h) and other libraries are timed alike.
 *
 * An op is timed as it runs in a model: its weights come from memory and not from a cache, and each
 * op waits for the one before. A batch is a list of such ops that is submitted and timed as one. */
#ifndef QMAT_TOOLS_TIMING_H
#define QMAT_TOOLS_TIMING_H

#include <qmat.h>

#define TIMING_DEFAULT_WARMUP 0.4 /* seconds */

/* How many copies of weights of this size to rotate through: 300 MB on a GPU. */
size_t timing_copies(const struct qmat_device_info *device, uint64_t bytes);

/* How many ops to put in a batch, if one takes about `op_us`. Op i uses copy i % copies. */
size_t timing_batch_ops(size_t copies, double op_us);

/* Sorts the values. */
double median_of(double *values, size_t count);

/* Calls `run_batch`, which gives its own duration, for `warmup` seconds and then 7 times more. The
 * result is the median of those 7. */
enum qmat_status timing_median(enum qmat_status (*run_batch)(void *data, double *us), void *data,
                               double warmup, double *us);

/* The whole method, for an op whose batches `record` puts into `list`, emptying it first. */
struct batch_recorder {
    qmat_list *list;
    size_t copies;
    void *data;
    enum qmat_status (*record)(void *data, size_t ops);
    enum qmat_status (*reset)(void *data); /* the results, before the batches that count */
};

enum qmat_status timing_op(const struct batch_recorder *recorder, double warmup, double *us);

#endif
