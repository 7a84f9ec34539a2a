/* The operands of a problem on a device, for any op. */
#ifndef QMAT_TOOLS_OPERANDS_H
#define QMAT_TOOLS_OPERANDS_H

#include "guarded_tensor.h"
#include "problem.h"

struct op;
struct problem_size;

/* An op's `upload_weights` sets one member. An op without weights has neither. */
struct device_weights {
    qmat_weights *packed;
    struct guarded_tensor plain;
};

struct upload_params {
    enum qmat_precision strictest; /* for weights that are packed */
    struct placement placement;    /* for weights that stay a tensor */
};

/* Random weights for a problem of that size, or empty ones if the op has none. The caller frees
 * their `blocks`. */
struct matrices weights_generate(const struct op *op, const struct problem_size *size,
                                 uint64_t seed);

/* Call device_weights_free() even after a failure. */
enum qmat_status device_weights_create(qmat_device *device, const struct op *op,
                                       const struct matrices *w, const struct upload_params *params,
                                       struct device_weights *weights);
void device_weights_free(struct device_weights *weights);

struct operands {
    struct guarded_tensor src[MAX_SOURCES], dst;
};

/* All zero means dense. */
struct operand_placements {
    struct placement src[MAX_SOURCES], dst;
};

/* Uploads the sources, and fills the result with NaN. Call operands_free() even after a failure. */
enum qmat_status operands_create(qmat_device *device, const struct problem *problem,
                                 const struct operand_placements *placements,
                                 struct operands *operands);
void operands_free(struct operands *operands);

/* What an op's `record` is given. */
struct op_args {
    const struct device_weights *weights;
    struct qmat_tensor src[MAX_SOURCES], dst;
    enum qmat_precision precision;
};

#endif
