/* Launches router.comp: router and top_k. */
#include "shaders/node/nodes.h"
#include "shaders/node/row_reduce.h"

#include "interface.h"

static const uint32_t spirv[] = {
#include "shaders/router/router.spv.inc"
};
static const struct nest_shader kernel = {SHADER("router", spirv), DIMS, OPERANDS};

enum qmat_status router_fits(const qmat_vk *vk, const struct qmat_node_op *op)
{
    /* Each element may become a candidate of 8 bytes, beside the buffers of the reductions. */
    const uint64_t most =
        MIN(QMAT_MAX_EXPERTS, power_of_2_below(qmat_vk_get_info(vk)->shared_bytes / 16));
    if (op->src[0]->shape[0] > most)
        return FAIL(QMAT_UNSUPPORTED, "it ranks rows of at most %" PRIu64 " elements", most);
    return QMAT_OK;
}

enum qmat_status record_router(void *list, const struct qmat_node_op *op)
{
    const uint32_t length = (uint32_t) op->src[0]->shape[0];
    struct Params params = {.row_length = length, .k = (uint32_t) op->dst->shape[0]};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    const struct qmat_router_params *router = op->params;
    if (router) {
        launch.constant[VARIANT] = router->gating;
        params.normalize = router->normalize;
        params.epsilon = router->epsilon;
        params.min_sum = router->min_sum;
        params.scale = router->scale;
    }

    /* A workgroup is one thread group, and a row is one chunk. */
    plan_row_reduce(&launch, op);
    const uint32_t threads = MAX(launch.constant[ROW_THREADS], launch.constant[SUBGROUP]);
    launch.threads_per_item = launch.constant[THREADS] = launch.constant[ROW_THREADS] = threads;
    launch.constant[UNROLL] = power_of_2_above(howmany(length, 4 * threads));
    launch.constant[CHUNKED] = false;

    const struct qmat_operand *ids = router ? op->dst2 : op->dst;
    struct nest nest = {0};
    nest_add_operands(&nest, (const struct qmat_operand *[]){op->dst, op->src[0], op->src[1], ids},
                      1);
    return record_nest(&launch, &nest);
}
