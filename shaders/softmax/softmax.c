/* Launches softmax.comp. */
#include "shaders/node/nodes.h"
#include "shaders/node/row_reduce.h"

#include "interface.h"

static const uint32_t spirv[] = {
#include "shaders/softmax/softmax.spv.inc"
};
static const struct nest_shader kernel = {SHADER("softmax", spirv), DIMS, OPERANDS};

enum qmat_status record_softmax(void *list, const struct qmat_node_op *op)
{
    const struct qmat_softmax_params *softmax = op->params;
    const struct Params params = {address_or_0(op->src[2]), (uint32_t) op->dst->shape[0],
                                  softmax->scale, softmax->soft_cap, softmax->max_bias};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    launch.constant[VARIANT] = softmax->soft_cap != 0;
    plan_row_reduce(&launch, op);

    /* The last operand is no memory. The low word of its address counts the heads, and the high
     * word is the power of 2 that ALiBi needs. */
    struct qmat_operand heads = *op->dst;
    heads.stride[1] = heads.stride[3] = 0;
    heads.stride[2] = op->src[2] || softmax->max_bias != 0;
    struct nest nest = {0};
    nest_add_operands(&nest,
                      (const struct qmat_operand *[]){op->dst, op->src[0], op->src[1], &heads}, 1);
    nest.address[3] = (uint64_t) power_of_2_below(heads.shape[2]) << 32;
    return record_nest(&launch, &nest);
}
