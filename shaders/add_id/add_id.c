/* Launches add_id.comp. */
#include "shaders/node/nest.h"
#include "shaders/node/nodes.h"

#include "interface.h"

static const uint32_t spirv[] = {
#include "shaders/add_id/add_id.spv.inc"
};
static const struct nest_shader kernel = {SHADER("add_id", spirv), DIMS, OPERANDS};

enum qmat_status record_add_id(void *list, const struct qmat_node_op *op)
{
    bool aligned = is_aligned(op->dst, 4 * item_bytes(op->dst));
    for (size_t i = 0; i < 2; i++)
        aligned &= is_aligned(op->src[i], 4 * item_bytes(op->src[i]));
    struct qmat_operand biases = *op->src[1], ids = *op->src[2];
    const uint32_t vectors = (uint32_t) op->dst->shape[0] / (aligned ? 4 : 1);
    const struct Params params = {
        {(uint32_t) biases.stride[1], (uint32_t) (biases.stride[1] >> 32)},
        (uint32_t) biases.shape[1],
        vectors,
        magic_multiplier(vectors)};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    launch.threads_per_item = vectors;
    launch.constant[ALIGNED] = aligned;

    /* In the nest, the biases stay at their first row, and each row has one id. */
    biases.shape[1] = 1;
    for (size_t i = 1; i < QMAT_MAX_DIMS; i++) {
        ids.shape[i] = op->src[2]->shape[i - 1];
        ids.stride[i] = op->src[2]->stride[i - 1];
    }
    struct nest nest = {0};
    nest_add_operands(&nest, (const struct qmat_operand *[]){op->dst, op->src[0], &biases, &ids},
                      1);
    return record_nest(&launch, &nest);
}
