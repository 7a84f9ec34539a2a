/* Launches rope.comp. */
#include "shaders/node/nodes.h"

#include "launch.h"

#include <math.h>
#include <stdlib.h>

#define MAX_HEADS 8
/* Under this many pairs the GPU is mostly idle, and a thread takes a single head. */
#define FEW_PAIRS 16384

static const uint32_t spirv[] = {
#include "shaders/rope/rope.spv.inc"
};
static const struct nest_shader kernel = {SHADER("rope", spirv), DIMS, OPERANDS};

static bool is_in_place(const struct qmat_node_op *op)
{
    return qmat_vk_address(op->dst) == qmat_vk_address(op->src[0]);
}

enum qmat_status rope_frequencies(qmat_vk_list *list, const struct qmat_rope_params *rope,
                                  uint64_t *address)
{
    const uint32_t pairs = rope->dims / 2;
    const double log2_ratio = -log2((double) rope->base) / pairs, scale = rope->frequency_scale;
    const double slope = 1 / fmax((double) rope->yarn_high - rope->yarn_low, 0.001);
    float(*table)[2] = malloc(pairs * sizeof *table);
    if (!table)
        return NO_MEMORY();
    for (uint32_t pair = 0; pair < pairs; pair++) {
        const double along = (pair - (double) rope->yarn_low) * slope;
        const double ramp = MIN(MAX(1 - along, 0), 1) * rope->yarn_mix;
        const double frequency =
            exp2(pair * log2_ratio) * (scale + (1 - scale) * ramp) / (2 * M_PI);
        table[pair][0] = (float) frequency;
        table[pair][1] = (float) (frequency - table[pair][0]);
    }
    const enum qmat_status status = qmat_vk_arguments(list, table, pairs * sizeof *table, address);
    free(table);
    return status;
}

static struct Params params_of(const struct qmat_node_op *op)
{
    const struct qmat_rope_params *rope = op->params;
    struct Params params = {.pairs = rope->dims / 2, .magnitude = rope->magnitude};
    params.factors = address_or_0(op->src[2]);
    params.dst_head_stride = (uint32_t) op->dst->stride[1];
    params.src_head_stride = (uint32_t) op->src[0]->stride[1];
    params.row_length = is_in_place(op) ? rope->dims : (uint32_t) op->dst->shape[0];
    params.slots_magic = magic_multiplier(howmany(params.row_length, 2));
    params.section_stride = (uint32_t) (op->src[1]->stride[1] / sizeof(int32_t));
    return params;
}

uint32_t rope_heads_per_thread(const struct qmat_node_op *op, uint64_t slots, uint32_t most)
{
    const uint64_t *shape = op->src[0]->shape;
    if (slots * shape[1] * shape[2] * shape[3] < FEW_PAIRS ||
        MAX(op->dst->stride[1], op->src[0]->stride[1]) > UINT32_MAX / MAX_HEADS)
        return 1;
    uint32_t heads = MIN(most, MAX_HEADS);
    while (shape[1] % heads != 0)
        heads--;
    return heads;
}

void rope_constants(struct launch *launch, const struct qmat_rope_params *rope)
{
    launch->constant[VARIANT] = rope->layout;
    launch->constant[FIRST_SLOT] = rope->offset / 2;
    launch->constant[INTERLEAVED] = rope->interleaved;
    for (size_t i = 0; i < COUNT(rope->sections); i++)
        launch->constant[SECTION0 + i] = rope->sections[i];
    launch->constant_count = ROPE_CONSTANT_COUNT;
}

enum qmat_status record_rope(void *list, const struct qmat_node_op *op)
{
    struct Params params = params_of(op);
    const struct qmat_rope_params *rope = op->params;
    TRY(rope_frequencies(list, rope, &params.frequencies));
    const enum qmat_rope_layout layout = rope->layout;
    const uint32_t slots = howmany(params.row_length, 2);
    const uint32_t heads = rope_heads_per_thread(op, slots, MAX_HEADS);
    /* In place, the channels that are only copied need no threads. */
    const uint32_t skipped = is_in_place(op) ? rope->offset : 0;
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    launch.threads_per_item = slots;
    launch.constant[THREADS] = 128;
    launch.constant[UNROLL] = heads;
    rope_constants(&launch, rope);
    launch.constant[FIRST_SLOT] -= skipped / 2;
    launch.constant[ALIGNED] = layout == QMAT_ROPE_ADJACENT &&
                               is_aligned(op->dst, 2 * item_bytes(op->dst)) &&
                               is_aligned(op->src[0], 2 * item_bytes(op->src[0]));

    struct qmat_operand side[] = {*op->dst, *op->src[0]}, positions = *op->src[1];
    for (size_t i = 0; i < COUNT(side); i++) {
        side[i].offset += skipped * side[i].stride[0];
        side[i].shape[1] /= heads;
        side[i].stride[1] *= heads;
    }
    positions.shape[1] = 1;
    positions.shape[2] = positions.shape[0];
    positions.stride[2] = positions.stride[0];
    struct nest nest = {0};
    nest_add_operands(&nest, (const struct qmat_operand *[]){&side[0], &side[1], &positions, NULL},
                      1);
    return record_nest(&launch, &nest);
}
