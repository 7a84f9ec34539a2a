/* Launches reduce.comp. */
#include "shaders/node/nodes.h"
#include "shaders/node/row_reduce.h"

#include "interface.h"

static const uint32_t spirv[] = {
#include "shaders/reduce/reduce.spv.inc"
};
static const struct nest_shader kernel = {SHADER("reduce", spirv), DIMS, OPERANDS};

enum qmat_status record_reduce(void *list, const struct qmat_node_op *op)
{
    const enum qmat_reduction reduction =
        ((const struct qmat_reduce_params *) op->params)->reduction;
    const uint64_t length = op->src[0]->shape[0];
    const struct Params params = {
        (uint32_t) length, reduction == QMAT_REDUCE_MEAN ? (float) (1 / (double) length) : 1};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    launch.constant[VARIANT] = reduction == QMAT_REDUCE_MAX;
    plan_row_reduce(&launch, op);

    struct nest nest = {0};
    nest_add_operands(&nest, (const struct qmat_operand *[]){op->dst, op->src[0], NULL, NULL}, 1);
    return record_nest(&launch, &nest);
}
