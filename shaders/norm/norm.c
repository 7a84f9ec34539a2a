/* Launches norm.comp: rms_norm, layer_norm and l2_norm. */
#include "shaders/node/nodes.h"
#include "shaders/node/row_reduce.h"

#include "interface.h"

static const uint32_t spirv[] = {
#include "shaders/norm/norm.spv.inc"
};
static const struct nest_shader kernel = {SHADER("norm", spirv), DIMS, OPERANDS};

/* A weight of 2 rows and a bias of 3 fit no loop nest. Then the rows are recorded in 6 classes, in
 * each of which both stay the same. This gives the number of classes along a dimension. */
static uint64_t count_classes(const struct qmat_node_op *op, size_t dim)
{
    if (!op->src[1] || !op->src[2])
        return 1;
    const uint64_t longer = MAX(op->src[1]->shape[dim], op->src[2]->shape[dim]);
    const uint64_t shorter = MIN(op->src[1]->shape[dim], op->src[2]->shape[dim]);
    uint64_t multiple = longer;
    while (multiple % shorter != 0)
        multiple += longer;
    return multiple == longer ? 1 : multiple;
}

static struct qmat_operand rows_of_class(struct qmat_operand operand, const uint64_t *classes,
                                         uint64_t index)
{
    for (size_t dim = 1; dim < QMAT_MAX_DIMS; index /= classes[dim++]) {
        operand.offset += index % classes[dim] % operand.shape[dim] * operand.stride[dim];
        operand.stride[dim] *= classes[dim];
        operand.shape[dim] = howmany(operand.shape[dim], classes[dim]);
    }
    return operand;
}

enum qmat_status record_norm(void *list, const struct qmat_node_op *op)
{
    const uint64_t length = op->dst->shape[0];
    const struct Params params = {(uint32_t) length, (float) (1 / (double) length),
                                  ((const struct qmat_norm_params *) op->params)->epsilon};
    struct launch launch = launch_begin(list, &kernel, op);
    launch.params = &params;
    launch.params_bytes = sizeof params;
    plan_row_reduce(&launch, op);

    const uint64_t classes[] = {1, count_classes(op, 1), count_classes(op, 2),
                                count_classes(op, 3)};
    for (uint64_t index = 0; index < classes[1] * classes[2] * classes[3]; index++) {
        const struct qmat_operand *operand[] = {op->dst, op->src[0], op->src[1], op->src[2]};
        struct qmat_operand rows[NEST_OPERANDS];
        for (size_t i = 0; i < NEST_OPERANDS; i++) {
            if (!operand[i])
                continue;
            rows[i] = rows_of_class(*operand[i], classes, index);
            operand[i] = &rows[i];
        }
        struct nest nest = {0};
        nest_add_operands(&nest, operand, 1);
        TRY(record_nest(&launch, &nest));
    }
    return QMAT_OK;
}
