/* Launches softmax.cl. */
#include "node.h"

#include "kernels/softmax/logits.cl.inc"
#include "kernels/softmax/softmax.cl.inc"

const struct ocl_text *const logits_source = &logits_cl;

struct logits logits_of(const struct qmat_node_op *op, const struct qmat_operand *const *operands)
{
    const struct qmat_softmax_params *softmax = op->params;
    const uint32_t heads = round_down_pow2(op->dst->shape[2]);
    return (struct logits){
        .mask = tensor_of(operands[0]),
        .sinks = tensor_of(operands[1]),
        .scale = softmax->scale,
        .soft_cap = softmax->soft_cap,
        .alibi_step = -softmax->max_bias / (float) heads,
        .alibi_heads = heads,
    };
}

enum qmat_status record_softmax(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct node_program program = {"softmax", "softmax", 128,
                                         .parts = {row_reduce_source, &logits_cl, &softmax_cl}};
    struct ocl_launch launch = {.memory_count = 4,
                                .memories = {buffer_of(op->dst), buffer_of(op->src[0]),
                                             buffer_of(op->src[1]), buffer_of(op->src[2])}};
    TRY(node_compile(list, op, &program, &launch));
    const struct softmax_params params = {
        .grid = grid_of_rows(op->dst->shape, 4, &launch),
        .dst = tensor_of(op->dst),
        .x = tensor_of(op->src[0]),
        .logits = logits_of(op, &op->src[1]),
    };
    return node_launch(list, &launch, &params, sizeof params);
}
