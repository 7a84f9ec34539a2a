/* Times an op as a model meets it: the weights come from memory and not from a cache, each op waits
 * for the one before, and the result of the timed run is checked.
 *
 * Functions that fail leave the cause in qmat_last_error(). */
#ifndef QMAT_TOOLS_TIMING_H
#define QMAT_TOOLS_TIMING_H

#include "reference.h"

#define TIMING_USUAL_WARMUP 0.4 /* seconds */

/* The method, in parts, so that another library can be timed in the same way. */

/* How many copies of weights of this size to rotate through: 300 MB on a GPU. */
size_t timing_copies(const struct qmat_device_info *device, uint64_t bytes);

/* How many ops to put in a batch, if one takes about `op_us`. Op i uses copy i % copies. */
size_t timing_batch_ops(size_t copies, double op_us);

/* The ids for op `op` of a batch of `ops`. They differ from op to op, or the few experts in use
 * would stay in the cache. The last op has the problem's own. */
void timing_ids(const struct problem *problem, size_t op, size_t ops, int32_t *ids);

/* Sorts the values. */
double timing_middle(double *values, size_t count);

/* Calls `run_batch`, which gives its own duration, for `warmup` seconds and then 7 times more. The
 * result is the median of those 7. */
enum qmat_status timing_median(enum qmat_status (*run_batch)(void *data, double *us), void *data,
                               double warmup, double *us);

/* The method, for qmat. */

/* Copies of the same weights on a device. They serve any n, precision and settings. */
struct rotation;

struct rotation_params {
    /* One kind. Plain matrices lie as in a KV cache: row 0 of each, then row 1 of each. */
    enum qmat_op_kind op;
    enum qmat_precision strictest;
    size_t copies; /* 0: timing_copies() */
};

/* `w` is not kept. */
enum qmat_status rotation_create(qmat_device *device, const struct matrices *w,
                                 const struct rotation_params *params, struct rotation **rotation);

/* Accepts NULL. */
void rotation_free(struct rotation *rotation);

/* The name of the plugin that serves. The rotation owns it. */
const char *rotation_plugin(const struct rotation *rotation);

struct measurement {
    double us; /* for one op, by the device's clock */
    struct deviation deviation;
    bool intact; /* nothing was written outside the result */
    bool right;  /* intact, and within the contract */
};

/* What is wrong with one that is not right, in words, for the caller to free(). */
char *measurement_fault(const struct measurement *measurement);

/* `problem` has the rotation's weights, and `reference` is its answer. A wrong result is no failure
 * of this call: see `right`. */
enum qmat_status rotation_time(const struct rotation *rotation, const struct problem *problem,
                               const struct reference *reference, enum qmat_precision precision,
                               double warmup, struct measurement *measurement);

/* Likewise, but runs the op once, on one copy, and leaves `us` at 0. */
enum qmat_status rotation_check(const struct rotation *rotation, const struct problem *problem,
                                const struct reference *reference, enum qmat_precision precision,
                                struct measurement *measurement);

/* The steps of rotation_time(), for timing several settings turn by turn. A series is ops on
 * successive copies, with activations and a result of its own. */
struct series;

/* Call series_free() even after a failure. */
enum qmat_status series_create(const struct rotation *rotation, const struct problem *problem,
                               enum qmat_precision precision, struct series **made);
void series_free(struct series *series);

/* Records it afresh, with the device's settings as they are now. */
enum qmat_status series_record(struct series *series, size_t ops);

/* Runs it, and gives the time for one op. */
enum qmat_status series_run(struct series *series, double *op_us);

/* How many ops make it long enough to time. It must have been recorded with one. */
enum qmat_status series_pilot(struct series *series, size_t *ops);

/* Runs it on a spoilt result, and judges that. */
enum qmat_status series_check(struct series *series, const struct reference *reference,
                              struct measurement *measurement);

#endif
