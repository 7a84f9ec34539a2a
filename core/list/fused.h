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
};

#pragma GCC visibility push(hidden)

/* Whether one plugin takes all of it. No result may overlap x. Tensors need no buffers. */
bool qmat_fused_is_accepted(const struct fused *fused);

/* Records one that is accepted. */
enum qmat_status qmat_record_fused(qmat_list *list, const struct fused *fused);

#pragma GCC visibility pop

#endif
