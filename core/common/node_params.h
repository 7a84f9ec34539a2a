/* The parameters of nodes, for the core and the plugins of this tree. Not installed. */
#ifndef QMAT_NODE_PARAMS_H
#define QMAT_NODE_PARAMS_H

#include "status.h"

#include <math.h>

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

/* Likewise for the enums among them. */
static inline enum qmat_status node_modes_are_known(const struct qmat_node_op *op)
{
    bool known = true;
    if (op->opcode == QMAT_NODE_ACTIVATION || op->opcode == QMAT_NODE_GLU)
        known =
            ((const struct qmat_activation_params *) op->params)->function <= QMAT_ACTIVATION_CLAMP;
    else if (op->opcode == QMAT_NODE_ROPE || op->opcode == QMAT_NODE_NORM_ROPE)
        known = ((const struct qmat_rope_params *) op->params)->layout <= QMAT_ROPE_NEOX;
    else if (op->opcode == QMAT_NODE_REDUCE)
        known = ((const struct qmat_reduce_params *) op->params)->reduction <= QMAT_REDUCE_MAX;
    else if (op->opcode == QMAT_NODE_ROUTER)
        known =
            ((const struct qmat_router_params *) op->params)->gating <= QMAT_GATING_TOP_K_SOFTMAX;
    return known ? QMAT_OK
                 : FAIL(QMAT_UNSUPPORTED, "the node has a mode that is newer than the plugin");
}

/* The pairs after which rope's sections repeat, or 0 if it has none. */
static inline uint32_t rope_period(const struct qmat_rope_params *rope)
{
    return rope->sections[0] + rope->sections[1] + rope->sections[2] + rope->sections[3];
}

/* In radians per position, before the pair's factor divides it. */
static inline double rope_frequency(const struct qmat_rope_params *rope, size_t pair)
{
    const double width = fmax((double) rope->yarn_high - rope->yarn_low, 0.001);
    const double ramp = fmin(fmax(((double) pair - rope->yarn_low) / width, 0), 1);
    const double mix = rope->yarn_mix * (1 - ramp);
    return pow(rope->base, -2 * (double) pair / rope->dims) *
           (rope->frequency_scale * (1 - mix) + mix);
}

/* Which of a token's positions a pair takes. */
static inline size_t rope_section(const struct qmat_rope_params *rope, size_t pair)
{
    const size_t period = rope_period(rope);
    if (period == 0)
        return 0;
    size_t rest = pair % period, section = 0;
    if (rope->interleaved)
        return rest / 3 < rope->sections[rest % 3] ? rest % 3 : 3;
    while (rest >= rope->sections[section])
        rest -= rope->sections[section++];
    return section;
}

#endif
