/* Launches rope.cl, with a table of frequencies that is computed here, in float64. */
#include "node.h"

#include "core/common/node_params.h"

#include <math.h>

#include "kernels/rope/angles.cl.inc"
#include "kernels/rope/rope.cl.inc"

#define MAX_HEADS_PER_THREAD 8
/* Under this many pairs the GPU is mostly idle, and a thread takes a single head. */
#define FEW_PAIRS 16384

static void fill_table(const void *key, void *table)
{
    const struct qmat_rope_params *rope = key;
    struct rope_pair *pairs = table;
    for (size_t i = 0; i < rope->dims / 2; i++) {
        const double turns = rope_frequency(rope, i) / (2 * M_PI);
        pairs[i] = (struct rope_pair){(float) turns, (float) (turns - (float) turns),
                                      rope_section(rope, i)};
    }
}

enum qmat_status rope_table(struct ocl_list *list, const struct qmat_rope_params *rope,
                            cl_mem *table)
{
    return ocl_scratch_table(list, rope, sizeof *rope, rope->dims / 2 * sizeof(struct rope_pair),
                             fill_table, table);
}

struct rotation rotation_of(const struct qmat_rope_params *rope,
                            const struct qmat_operand *positions,
                            const struct qmat_operand *factors)
{
    return (struct rotation){
        .positions = tensor_of(positions),
        .factors = tensor_of(factors),
        .pairs = rope->dims / 2,
        .neox = rope->layout == QMAT_ROPE_NEOX,
        .magnitude = rope->magnitude,
    };
}

static uint32_t heads_per_thread(const uint64_t *shape)
{
    const uint64_t pairs = shape[0] * shape[1] * shape[2] * shape[3] / 2;
    uint32_t heads = pairs < FEW_PAIRS ? 1 : MAX_HEADS_PER_THREAD;
    while (shape[1] % heads != 0)
        heads--;
    return heads;
}

enum qmat_status record_rope(struct ocl_list *list, const struct qmat_node_op *op)
{
    const struct qmat_rope_params *rope = op->params;
    const struct node_program program = {"rope", "rope", 128, .parts = {&angles_cl, &rope_cl}};
    struct ocl_launch launch = {.memory_count = 5,
                                .memories = {buffer_of(op->dst), buffer_of(op->src[0]),
                                             buffer_of(op->src[1]), buffer_of(op->src[2])}};
    TRY(node_compile(list, op, &program, &launch));
    TRY(rope_table(list, rope, &launch.memories[4]));
    const uint64_t *shape = op->dst->shape;
    const uint32_t heads = heads_per_thread(shape);
    const struct rope_params params = {
        .grid = grid_of_items((uint64_t[]){shape[0], shape[1] / heads, shape[2], shape[3]}, 2),
        .dst = tensor_of(op->dst),
        .x = tensor_of(op->src[0]),
        .rotation = rotation_of(rope, op->src[1], op->src[2]),
        .first_pair = rope->offset / 2,
        .heads_per_thread = heads,
    };
    return node_launch(list, &launch, &params, sizeof params);
}
