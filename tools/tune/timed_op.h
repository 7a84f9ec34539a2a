/* A product, a fused product or a node on a device, behind one interface. It has two lists, 0 and
 * 1, so that two sets of settings can be timed alternately. The method is that of harness/timing.h.
 *
 * Functions that fail leave the cause in qmat_last_error(). */
#ifndef QMAT_TOOLS_TIMED_OP_H
#define QMAT_TOOLS_TIMED_OP_H

#include "tools/harness/profiler.h"
#include "tools/ops/fused/fused.h"
#include "tools/ops/nodes/compare.h"

struct op_spec {
    const struct op *op;
    /* Of a fused product, m counts all rows, and the type is the largest matrix's. Of a node, m is
     * the length of the cache and k that of a head. */
    struct problem_size size;
    bool x_for_each_expert; /* of mul_mat_id, as in a down projection */
    struct fused_case fused;
    struct qmat_rope_params rope; /* for its outputs that have a head size */
    struct node_case node;
    uint64_t heads;
};

struct timed_op;

struct timed_op_params {
    enum qmat_precision precision;
    bool outliers; /* in the activations of products */
    bool untimed;  /* one copy of the weights will do */
    bool in_turns; /* it alternates with other ops, which evict its weights; half the copies do */
};

/* On random operands. Call timed_op_free() even after a failure. */
enum qmat_status timed_op_create(qmat_device *device, const struct op_spec *spec,
                                 const struct timed_op_params *params, struct timed_op **made);

/* Likewise, on weights that outlive it. Takes ownership of the problem. */
enum qmat_status timed_op_of_product(const struct op *op, const struct profiler *profiler,
                                     struct problem problem, enum qmat_precision precision,
                                     struct timed_op **made);

/* Accepts NULL. */
void timed_op_free(struct timed_op *op);

struct timed_op_costs {
    char *plugin;
    double flops, bytes;
};

const struct timed_op_costs *timed_op_costs(const struct timed_op *op);

/* Records a list anew with that many ops, under the device's current settings. */
enum qmat_status timed_op_record(struct timed_op *op, size_t list, size_t ops);

/* Runs it, and gives the time for one op. */
enum qmat_status timed_op_run(struct timed_op *op, size_t list, double *op_us);

/* Gives the number of ops that make it long enough to time. It must hold one op. */
enum qmat_status timed_op_calibrate(struct timed_op *op, size_t list, size_t *ops);

/* Resets the results, runs the list, and compares them with the reference. A wrong result does not
 * make this call fail: see `verdict`, which the caller frees. */
enum qmat_status timed_op_verify(struct timed_op *op, size_t list, struct verdict *verdict);

/* All of those steps, on list 0. */
enum qmat_status timed_op_time(struct timed_op *op, double warmup, double *us,
                               struct verdict *verdict);

#endif
