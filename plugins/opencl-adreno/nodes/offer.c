/* Which nodes the kernels take, and the launcher of each. */
#include "node.h"

#include "core/common/node_params.h"

struct node_kernel {
    enum qmat_opcode opcode;
    const char *kernels;
    enum qmat_status (*record)(struct ocl_list *list, const struct qmat_node_op *op);
    size_t sources;
    size_t params_bytes;                                     /* that the launcher knows */
    enum qmat_status (*fits)(const struct qmat_node_op *op); /* or NULL */
};

#define PARAMS(name) sizeof(struct qmat_##name##_params)

static const struct node_kernel node_kernels[] = {
    {QMAT_NODE_COPY, "copy", record_copy, 1, 0, NULL},
    {QMAT_NODE_GET_ROWS, "copy", record_copy, 2, 0, NULL},
    {QMAT_NODE_SET_ROWS, "copy", record_copy, 2, 0, NULL},
    {QMAT_NODE_ADD, "elementwise", record_binary, 2, 0, NULL},
    {QMAT_NODE_SUB, "elementwise", record_binary, 2, 0, NULL},
    {QMAT_NODE_MUL, "elementwise", record_binary, 2, 0, NULL},
    {QMAT_NODE_DIV, "elementwise", record_binary, 2, 0, NULL},
    {QMAT_NODE_SCALE, "elementwise", record_binary, 1, PARAMS(scale), NULL},
    {QMAT_NODE_ADD_ID, "elementwise", record_binary, 3, 0, NULL},
    {QMAT_NODE_ACTIVATION, "elementwise", record_activation, 1, PARAMS(activation), NULL},
    {QMAT_NODE_GLU, "elementwise", record_activation, 2, PARAMS(activation), NULL},
    {QMAT_NODE_RMS_NORM, "norm", record_norm, 3, PARAMS(norm), NULL},
    {QMAT_NODE_LAYER_NORM, "norm", record_norm, 3, PARAMS(norm), NULL},
    {QMAT_NODE_L2_NORM, "norm", record_norm, 3, PARAMS(norm), NULL},
    {QMAT_NODE_REDUCE, "reduce", record_reduce, 1, PARAMS(reduce), NULL},
    {QMAT_NODE_ROPE, "rope", record_rope, 3, PARAMS(rope), NULL},
    {QMAT_NODE_SOFTMAX, "softmax", record_softmax, 3, PARAMS(softmax), NULL},
    {QMAT_NODE_ATTENTION, "flash attention in f32", record_attention, 5, PARAMS(softmax),
     attention_fits},
    {QMAT_NODE_TOP_K, "router", record_router, 1, 0, router_fits},
    {QMAT_NODE_ROUTER, "router", record_router, 2, PARAMS(router), router_fits},
    {QMAT_NODE_WEIGHTED_SUM, "weighted sum", record_weighted_sum, 3, 0, NULL},
};

static enum qmat_status check_type(const struct qmat_node_op *op, enum qmat_type type)
{
    switch (type) {
    case QMAT_TYPE_F32:
    case QMAT_TYPE_F16:
    case QMAT_TYPE_BF16:
    case QMAT_TYPE_I32:
        return QMAT_OK;
    case QMAT_TYPE_I64:
    case QMAT_TYPE_Q8_0:
    case QMAT_TYPE_Q4_0:
    case QMAT_TYPE_Q4_1:
    case QMAT_TYPE_Q5_0:
    case QMAT_TYPE_Q5_1:
    case QMAT_TYPE_IQ4_NL:
        if (op->opcode <= QMAT_NODE_SET_ROWS || op->opcode == QMAT_NODE_ATTENTION)
            return QMAT_OK;
        break;
    default:
        break;
    }
    const struct qmat_type_info *info = qmat_type_get(type);
    return FAIL(QMAT_UNSUPPORTED, "it has no kernel for rows of %s",
                info ? info->name : "that type");
}

static enum qmat_status check_operand(const struct qmat_node_op *op,
                                      const struct qmat_operand *operand)
{
    if (!operand)
        return QMAT_OK;
    TRY(check_type(op, operand->type));
    return tensor_fits(operand);
}

static enum qmat_status accepts(const struct qmat_node_impl *impl, void *handle,
                                const struct qmat_node_op *op)
{
    (void) handle;
    const struct node_kernel *kernel = impl->data;
    TRY(check_operand(op, op->dst));
    TRY(check_operand(op, op->dst2));
    for (size_t i = 0; i < QMAT_MAX_SOURCES; i++) {
        if (op->src[i] && i >= kernel->sources)
            return FAIL(QMAT_UNSUPPORTED, "it takes no src[%zu]", i);
        TRY(check_operand(op, op->src[i]));
    }
    TRY(node_params_are_known(op, kernel->params_bytes));
    TRY(node_modes_are_known(op));
    return kernel->fits ? kernel->fits(op) : QMAT_OK;
}

static enum qmat_status record(const struct qmat_node_impl *impl, void *list,
                               const struct qmat_node_op *op)
{
    return ((const struct node_kernel *) impl->data)->record(list, op);
}

enum qmat_status offer_nodes(struct qmat_probe *probe, int32_t rank)
{
    for (size_t i = 0; i < COUNT(node_kernels); i++) {
        const struct node_kernel *kernel = &node_kernels[i];
        TRY(qmat_offer_node(probe,
                            QMAT_PARAMS(qmat_node_impl, .opcode = kernel->opcode, .rank = rank,
                                        .kernels = kernel->kernels, .data = kernel,
                                        .accepts = accepts, .record = record)));
    }
    return QMAT_OK;
}
