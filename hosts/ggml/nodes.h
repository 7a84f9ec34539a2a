/* What the files that lower single nodes share. The table in nodes.c lists their ops. */
#ifndef NODES_H
#define NODES_H

#include "plan.h"

#include <string.h>

static inline float float_param(const struct ggml_tensor *node, int index)
{
    float value;
    memcpy(&value, &node->op_params[index], sizeof value);
    return value;
}

#define LENGTHS(...) ((const uint64_t[QMAT_MAX_DIMS]){__VA_ARGS__})

/* Another view from the operand's first byte on. With NULL for `strides` it is contiguous. */
static inline struct qmat_tensor view_of(struct qmat_tensor operand, const uint64_t *shape,
                                         const uint64_t *strides)
{
    memcpy(operand.shape, shape, sizeof operand.shape);
    memcpy(operand.stride, strides ? strides : LENGTHS(0), sizeof operand.stride);
    return operand;
}

typedef const char *lower_fn(struct plan *plan, const struct ggml_tensor *node);

/* nodes.c */

/* Declines a node with an op, a source or a parameter that is not in the table. */
const char *check_known(const struct ggml_tensor *node);

/* Starts a step with the node as its result, and the node's first `sources` as its own. */
const char *begin_node(struct plan *plan, struct step *step, enum qmat_opcode opcode,
                       const struct ggml_tensor *node, int sources);

/* Adds the step y = x * scale + bias, where x repeats over y. */
const char *add_scale(struct plan *plan, const struct qmat_tensor *x, const struct qmat_tensor *y,
                      float scale, float bias);

/* layouts.c */
lower_fn lower_concat, lower_fill, lower_pad, lower_im2col;

/* reductions.c */
lower_fn lower_sum_rows, lower_pool, lower_top_k, lower_weighted_sum;

/* recurrences.c */
lower_fn lower_ssm_conv, lower_ssm_scan, lower_gated_delta_net;

#endif
