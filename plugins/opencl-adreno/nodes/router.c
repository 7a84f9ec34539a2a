/* Launches the kernels around the experts: router.cl, for top_k too, and weighted_sum.cl. */
#include "node.h"

#include "kernels/router/router.cl.inc"
#include "kernels/weighted_sum/weighted_sum.cl.inc"

enum qmat_status router_fits(const struct qmat_node_op *op)
{
    if (op->src[0]->shape[0] > QMAT_MAX_EXPERTS)
        return FAIL(QMAT_UNSUPPORTED, "it sorts rows of at most %d", QMAT_MAX_EXPERTS);
    return QMAT_OK;
}

enum qmat_status record_router(struct ocl_list *list, const struct qmat_node_op *op)
{
    const bool gated = op->opcode == QMAT_NODE_ROUTER;
    const struct qmat_operand *ids = gated ? op->dst2 : op->dst, *weights = gated ? op->dst : NULL;
    const struct node_program program = {
        "router", gated ? "router" : "router (top_k)", 128,
        .parts = {row_reduce_source, &router_cl},
        .macros = {{"GATED", gated}, {"MAX_EXPERTS", QMAT_MAX_EXPERTS}}};
    struct ocl_launch launch = {.memory_count = 4,
                                .memories = {buffer_of(ids), buffer_of(op->src[0]),
                                             buffer_of(weights), buffer_of(op->src[1])}};
    TRY(node_compile(list, op, &program, &launch));
    struct router_params params = {
        .grid = grid_of_rows(op->src[0]->shape, 1, &launch),
        .ids = tensor_of(ids),
        .weights = tensor_of(weights),
        .x = tensor_of(op->src[0]),
        .bias = tensor_of(op->src[1]),
    };
    if (gated) {
        const struct qmat_router_params *router = op->params;
        params.gating = router->gating;
        params.normalize = router->normalize;
        params.epsilon = router->epsilon;
        params.min_sum = router->min_sum;
        params.scale = router->scale;
    }
    return node_launch(list, &launch, &params, sizeof params);
}

enum qmat_status record_weighted_sum(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct node_program program = {"weighted_sum", "weighted_sum", 128,
                                         .parts = {&weighted_sum_cl}};
    struct ocl_launch launch = {.memory_count = 4,
                                .memories = {buffer_of(op->dst), buffer_of(op->src[0]),
                                             buffer_of(op->src[1]), buffer_of(op->src[2])}};
    TRY(node_compile(list, op, &program, &launch));
    const struct weighted_sum_params params = {
        .grid = grid_of_items(op->dst->shape, 4),
        .dst = tensor_of(op->dst),
        .x = tensor_of(op->src[0]),
        .weights = tensor_of(op->src[1]),
        .residual = tensor_of(op->src[2]),
    };
    return node_launch(list, &launch, &params, sizeof params);
}
