/* Launches norm.cl and reduce.cl. */
#include "node.h"

#include "kernels/norm/norm.cl.inc"
#include "kernels/reduce/reduce.cl.inc"

enum qmat_status record_norm(struct ocl_list *list, const struct qmat_node_op *op)
{
    const bool centred = op->opcode == QMAT_NODE_LAYER_NORM;
    const struct node_program program = {"norm", centred ? "norm (centred)" : "norm", 256,
                                         .parts = {row_reduce_source, &norm_cl},
                                         .macros = {{"CENTRED", centred}}};
    struct ocl_launch launch = {.memory_count = 4,
                                .memories = {buffer_of(op->dst), buffer_of(op->src[0]),
                                             buffer_of(op->src[1]), buffer_of(op->src[2])}};
    TRY(node_compile(list, op, &program, &launch));
    const struct norm_params params = {
        .grid = grid_of_rows(op->dst->shape, 4, &launch),
        .dst = tensor_of(op->dst),
        .x = tensor_of(op->src[0]),
        .weight = tensor_of(op->src[1]),
        .bias = tensor_of(op->src[2]),
        .l2 = op->opcode == QMAT_NODE_L2_NORM,
        .epsilon = ((const struct qmat_norm_params *) op->params)->epsilon,
    };
    return node_launch(list, &launch, &params, sizeof params);
}

enum qmat_status record_reduce(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct node_program program = {"reduce", "reduce", 128,
                                         .parts = {row_reduce_source, &reduce_cl}};
    struct ocl_launch launch = {.memory_count = 2,
                                .memories = {buffer_of(op->dst), buffer_of(op->src[0])}};
    TRY(node_compile(list, op, &program, &launch));
    const struct reduce_params params = {
        .grid = grid_of_rows(op->src[0]->shape, 4, &launch),
        .dst = tensor_of(op->dst),
        .x = tensor_of(op->src[0]),
        .reduction = ((const struct qmat_reduce_params *) op->params)->reduction,
    };
    return node_launch(list, &launch, &params, sizeof params);
}
