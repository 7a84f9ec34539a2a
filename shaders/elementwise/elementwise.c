/* Launches elementwise.comp: add, sub, mul, div, scale, activation and glu. */
#include "shaders/node/nest.h"
#include "shaders/node/nodes.h"

#include "interface.h"

static const uint32_t spirv[] = {
#include "shaders/elementwise/elementwise.spv.inc"
};
static const struct nest_shader kernel = {SHADER("elementwise", spirv), DIMS, OPERANDS};

enum qmat_status record_elementwise(void *list, const struct qmat_node_op *op)
{
    struct Params params = {0};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    if (op->opcode == QMAT_NODE_SCALE) {
        const struct qmat_scale_params *scale = op->params;
        params = (struct Params){.scale = scale->scale, .bias = scale->bias};
    } else if (op->params) {
        const struct qmat_activation_params *given = op->params;
        launch.constant[VARIANT] = given->function;
        params = (struct Params){
            .bias = given->up_bias, .low = given->min, .high = given->max, .limit = given->limit};
    }

    struct nest nest = {0};
    nest_add_operands(&nest, (const struct qmat_operand *[]){op->dst, op->src[0], op->src[1], NULL},
                      0);
    nest_sort(&nest);
    const bool splat = op->src[1] && nest.loop[0].stride[2] == 0;
    const uint64_t bytes[NEST_OPERANDS] = {item_bytes(op->dst), item_bytes(op->src[0]),
                                           splat ? 0 : item_bytes(op->src[1])};
    if (nest_vectorize(&nest, bytes, 4)) {
        launch.constant[ALIGNED] = true;
        launch.constant[SPLAT] = splat;
    }
    return record_nest(&launch, &nest);
}
