/* Launches ssm_conv.comp. */
#include "shaders/node/nest.h"
#include "shaders/node/nodes.h"

#include "interface.h"

#define MAX_TAPS 64
#define TILE_THREADS 128

static const uint32_t spirv[] = {
#include "shaders/ssm_conv/ssm_conv.spv.inc"
};
static const struct nest_shader kernel = {SHADER("ssm_conv", spirv), DIMS, OPERANDS};

enum qmat_status ssm_conv_fits(const qmat_vk *vk, const struct qmat_node_op *op)
{
    (void) vk;
    if (op->src[1]->shape[0] > MAX_TAPS)
        return FAIL(QMAT_UNSUPPORTED, "it takes at most %d taps", MAX_TAPS);
    if ((op->src[0]->stride[1] | op->src[1]->stride[1] | op->dst->stride[1]) > UINT32_MAX)
        return FAIL(QMAT_UNSUPPORTED, "it takes no rows that are 4 GiB apart");
    return QMAT_OK;
}

enum qmat_status record_ssm_conv(void *list, const struct qmat_node_op *op)
{
    const struct Params params = {.channels = (uint32_t) op->dst->shape[0],
                                  .tokens = (uint32_t) op->dst->shape[1],
                                  .x_stride = (uint32_t) op->src[0]->stride[1],
                                  .taps_stride = (uint32_t) op->src[1]->stride[1],
                                  .y_stride = (uint32_t) op->dst->stride[1]};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    launch.constant[THREADS] = TILE_THREADS;
    launch.constant[UNROLL] = (uint32_t) op->src[1]->shape[0];
    launch.threads_per_item = howmany(op->dst->shape[0], CONV_TILE) *
                              howmany(op->dst->shape[1], CONV_TILE) * TILE_THREADS;

    struct nest nest = {0};
    nest_add_operands(&nest, (const struct qmat_operand *[]){op->dst, op->src[0], op->src[1], NULL},
                      2);
    return record_nest(&launch, &nest);
}
