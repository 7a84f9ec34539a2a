/* Times any op by the method of timing.h, and verifies the result of the timed run.
 *
 * Functions that fail leave the cause in qmat_last_error(). */
#ifndef QMAT_TOOLS_PROFILER_H
#define QMAT_TOOLS_PROFILER_H

#include "op.h"
#include "timing.h"

/* An op on a device, with copies of its weights if it has any. One profiler can time every batch
 * size, precision and set of settings. */
struct profiler;

struct profiler_params {
    const struct op *op;
    enum qmat_precision strictest;
    size_t copies; /* 0: timing_copies() */
};

/* `w` is not kept. Weights that stay a tensor are laid out like a KV cache: row 0 of each matrix,
 * then row 1 of each. */
enum qmat_status profiler_create(qmat_device *device, const struct matrices *w,
                                 const struct profiler_params *params, struct profiler **profiler);

/* Accepts NULL. */
void profiler_free(struct profiler *profiler);

/* The name of the plugin that holds the weights, and runs the op unless a measurement names
 * another. The profiler owns it. */
const char *profiler_plugin(const struct profiler *profiler);

size_t profiler_copies(const struct profiler *profiler);

struct measurement {
    double us;          /* for one op, by the device's clock */
    const char *plugin; /* that ran it, or NULL if it did not run; the context owns it */
    struct deviation deviation;
    bool intact;  /* nothing was written outside the result */
    bool correct; /* intact, and within the error bound */
};

/* What is wrong with one that is not correct, in words, for the caller to free(). */
char *measurement_failure(const struct measurement *measurement);

/* `problem` has the profiler's weights, and `reference` is its result. A wrong result does not make
 * this call fail: see `correct`. */
enum qmat_status profiler_time(const struct profiler *profiler, const struct problem *problem,
                               const struct reference *reference, enum qmat_precision precision,
                               double warmup, struct measurement *measurement);

/* Likewise, but runs the op once, on one copy, and leaves `us` at 0. */
enum qmat_status profiler_verify(const struct profiler *profiler, const struct problem *problem,
                                 const struct reference *reference, enum qmat_precision precision,
                                 struct measurement *measurement);

/* The steps of profiler_time(), for A/B timing. A timed list repeats the op on successive copies of
 * the weights, and has its own sources and result. */
struct timed_list;

/* Call timed_list_free() even after a failure. */
enum qmat_status timed_list_create(const struct profiler *profiler, const struct problem *problem,
                                   enum qmat_precision precision, struct timed_list **made);
void timed_list_free(struct timed_list *timed);

/* Records it anew with that many ops, under the device's current settings. */
enum qmat_status timed_list_record(struct timed_list *timed, size_t ops);

/* Runs it, and gives the time for one op. */
enum qmat_status timed_list_run(struct timed_list *timed, double *op_us);

/* Fills the result with NaN, runs the list, and compares the result with the reference. */
enum qmat_status timed_list_verify(struct timed_list *timed, const struct reference *reference,
                                   struct measurement *measurement);

#endif
