/* For the `accepts` functions of the plugins in this tree. Not installed. */
#ifndef QMAT_NODE_PARAMS_H
#define QMAT_NODE_PARAMS_H

#include "status.h"

/* A newer core may hand over parameters that this plugin would ignore. `bytes` is the size of the
 * struct that the plugin was built with, or 0 if the op had none. */
static inline enum qmat_status node_params_are_known(const struct qmat_node_op *op, size_t bytes)
{
    const size_t given = op->params ? *(const size_t *) op->params : 0;
    for (size_t i = MAX(bytes, sizeof given); i < given; i++)
        if (((const uint8_t *) op->params)[i])
            return FAIL(QMAT_UNSUPPORTED, "the node has a parameter that is newer than the plugin");
    return QMAT_OK;
}

#endif
