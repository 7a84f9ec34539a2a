/* Launches binary.cl and activation.cl. */
#include "node.h"

#include <math.h>

#include "kernels/elementwise/activation.cl.inc"
#include "kernels/elementwise/binary.cl.inc"
#include "kernels/elementwise/functions.cl.inc"

enum qmat_status record_binary(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct node_program program = {"binary", "binary", 128, .parts = {&binary_cl}};
    struct ocl_launch launch = {.memory_count = 4,
                                .memories = {buffer_of(op->dst), buffer_of(op->src[0]),
                                             buffer_of(op->src[1]), buffer_of(op->src[2])}};
    TRY(node_compile(list, op, &program, &launch));
    struct binary_params params = {
        .grid = grid_of_items(op->dst->shape, 4),
        .dst = tensor_of(op->dst),
        .a = tensor_of(op->src[0]),
        .b = tensor_of(op->src[1]),
        .ids = tensor_of(op->src[2]),
        .opcode = op->opcode,
    };
    if (op->opcode == QMAT_NODE_SCALE) {
        const struct qmat_scale_params *scale = op->params;
        params.scale = scale->scale;
        params.bias = scale->bias;
    }
    return node_launch(list, &launch, &params, sizeof params);
}

struct activation activation_of(const struct qmat_activation_params *activation)
{
    const bool clamps = activation->function == QMAT_ACTIVATION_CLAMP;
    return (struct activation){
        .function = activation->function,
        .low = clamps ? activation->min : -INFINITY,
        .high = clamps ? activation->max : INFINITY,
        .limit = activation->limit != 0 ? activation->limit : INFINITY,
        .up_bias = activation->up_bias,
    };
}

enum qmat_status record_activation(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct node_program program = {"activation", "activation", 128,
                                         .parts = {&functions_cl, &activation_cl}};
    struct ocl_launch launch = {
        .memory_count = 3,
        .memories = {buffer_of(op->dst), buffer_of(op->src[0]), buffer_of(op->src[1])}};
    TRY(node_compile(list, op, &program, &launch));
    const struct activation_params params = {
        .grid = grid_of_items(op->dst->shape, 4),
        .dst = tensor_of(op->dst),
        .x = tensor_of(op->src[0]),
        .up = tensor_of(op->src[1]),
        .activation = activation_of(op->params),
    };
    return node_launch(list, &launch, &params, sizeof params);
}
