/* Launches weighted_sum.comp. */
#include "shaders/node/nest.h"
#include "shaders/node/nodes.h"

#include "interface.h"

static const uint32_t spirv[] = {
#include "shaders/weighted_sum/weighted_sum.spv.inc"
};
static const struct nest_shader kernel = {SHADER("weighted_sum", spirv), DIMS, OPERANDS};

static bool has_aligned_quads(const struct qmat_operand *operand)
{
    return !operand || is_aligned(operand, 4 * item_bytes(operand));
}

enum qmat_status record_weighted_sum(void *list, const struct qmat_node_op *op)
{
    const struct qmat_operand *x = op->src[0];
    const bool aligned =
        has_aligned_quads(op->dst) && has_aligned_quads(x) && has_aligned_quads(op->src[2]);
    const uint32_t vectors = (uint32_t) op->dst->shape[0] / (aligned ? 4 : 1);
    const struct Params params = {{(uint32_t) x->stride[1], (uint32_t) (x->stride[1] >> 32)},
                                  (uint32_t) x->shape[1],
                                  vectors,
                                  magic_multiplier(vectors)};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    launch.threads_per_item = vectors;
    launch.constant[ALIGNED] = aligned;

    /* In the nest, x stays at each token's first term. */
    struct qmat_operand first_terms = *x;
    for (size_t i = 1; i < QMAT_MAX_DIMS; i++) {
        first_terms.shape[i] = op->dst->shape[i];
        first_terms.stride[i] = i + 1 < QMAT_MAX_DIMS ? x->stride[i + 1] : 0;
    }
    struct nest nest = {0};
    nest_add_operands(
        &nest, (const struct qmat_operand *[]){op->dst, &first_terms, op->src[1], op->src[2]}, 1);
    return record_nest(&launch, &nest);
}
