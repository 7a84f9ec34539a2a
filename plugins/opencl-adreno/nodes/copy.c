/* Launches copy.cl and quantize.cl, for copy, get_rows and set_rows. */
#include "node.h"

#include "kernels/copy/copy.cl.inc"
#include "kernels/copy/move.cl.inc"
#include "kernels/copy/quantize.cl.inc"

/* The elements that a thread moves. They lie within one row on both sides. */
static uint32_t width_of(const struct qmat_node_op *op)
{
    const uint64_t from = op->src[0]->shape[0], to = op->dst->shape[0];
    if (is_quantized(op->dst->type))
        return qmat_type_get(op->dst->type)->block_weights;
    return op->dst->type != QMAT_TYPE_I64 && (from == to || (from | to) % 4 == 0) ? 4 : 1;
}

enum qmat_status record_copy(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct node_program copy = {"copy", "copy", 128,
                                      .parts = {blocks_source, &move_cl, &copy_cl}};
    const struct node_program quantize = {"quantize", "quantize", 64,
                                          .parts = {blocks_source, &move_cl, &quantize_cl}};
    struct ocl_launch launch = {
        .memory_count = 3,
        .memories = {buffer_of(op->dst), buffer_of(op->src[0]), buffer_of(op->src[1])}};
    TRY(node_compile(list, op, is_quantized(op->dst->type) ? &quantize : &copy, &launch));
    const struct qmat_operand *rows = op->opcode == QMAT_NODE_SET_ROWS ? op->src[0] : op->dst;
    const struct copy_params params = {
        .grid = grid_of_items(rows->shape, width_of(op)),
        .dst = tensor_of(op->dst),
        .src = tensor_of(op->src[0]),
        .indices = tensor_of(op->src[1]),
        .opcode = op->opcode,
        .width = width_of(op),
    };
    return node_launch(list, &launch, &params, sizeof params);
}
