/* A fused product on its way to a plugin. */
#ifndef QMAT_FUSED_H
#define QMAT_FUSED_H

#include "list.h"

/* A qmat_fused_mul_mat that has been validated, or a part of one. The tensors are still the host's,
 * and the parameters have their defaults filled in. */
struct fused {
    qmat_device *device;
    enum qmat_precision precision;
    uint64_t n;
    const struct qmat_tensor *x, *norm_weight;
    const struct qmat_norm_params *norm;
    struct qmat_fused_output outputs[QMAT_MAX_FUSED_OUTPUTS];
    size_t count;
    /* For each output's weights and gate, a partial implementation that takes the place of their
     * own; or NULL. */
    const struct offer *partials[QMAT_MAX_FUSED_OUTPUTS][2];
    bool is_known_answer;
};

/* The matrices are numbered from 0 to 2 * count: each output's weights, then its gate or NULL. */
static inline const qmat_weights *fused_weights(const struct fused *fused, size_t matrix)
{
    return matrix % 2 ? fused->outputs[matrix / 2].gate : fused->outputs[matrix / 2].weights;
}

/* What serves a matrix that is not NULL. */
static inline const struct offer *fused_offer(const struct fused *fused, size_t matrix)
{
    const struct offer *partial = fused->partials[matrix / 2][matrix % 2];
    return partial ? partial : fused_weights(fused, matrix)->offer;
}

#pragma GCC visibility push(hidden)

/* Whether one plugin takes all of it. No result may overlap x. Tensors need no buffers. */
bool qmat_fused_is_accepted(const struct fused *fused);

/* Records one that is accepted. */
enum qmat_status qmat_record_fused(qmat_list *list, const struct fused *fused);

#pragma GCC visibility pop

#endif
