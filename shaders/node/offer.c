/* Which nodes the kernels take, and the launcher of each. */
#include "core/common/node_params.h"
#include "nodes.h"

struct node_kernel {
    enum qmat_opcode opcode;
    const char *kernels;
    enum qmat_status (*record)(void *list, const struct qmat_node_op *op);
    size_t sources;
    size_t params_bytes; /* that the launcher knows */
    enum qmat_status (*fits)(const qmat_vk *vk, const struct qmat_node_op *op); /* or NULL */
};

#define ACTIVATION_BYTES sizeof(struct qmat_activation_params)
#define ROUTER_BYTES sizeof(struct qmat_router_params)
#define NORM_BYTES sizeof(struct qmat_norm_params)

static const struct node_kernel node_kernels[] = {
    {QMAT_NODE_COPY, "SIMT copy", record_copy, 1, 0, NULL},
    {QMAT_NODE_GET_ROWS, "SIMT copy", record_indexed_rows, 2, 0, NULL},
    {QMAT_NODE_SET_ROWS, "SIMT copy", record_indexed_rows, 2, 0, NULL},
    {QMAT_NODE_ADD, "SIMT elementwise", record_elementwise, 2, 0, NULL},
    {QMAT_NODE_MUL, "SIMT elementwise", record_elementwise, 2, 0, NULL},
    {QMAT_NODE_SCALE, "SIMT elementwise", record_elementwise, 1, sizeof(struct qmat_scale_params),
     NULL},
    {QMAT_NODE_ACTIVATION, "SIMT elementwise", record_elementwise, 1, ACTIVATION_BYTES, NULL},
    {QMAT_NODE_GLU, "SIMT elementwise", record_elementwise, 2, ACTIVATION_BYTES, NULL},
    {QMAT_NODE_RMS_NORM, "SIMT norm", record_norm, 3, NORM_BYTES, NULL},
    {QMAT_NODE_LAYER_NORM, "SIMT norm", record_norm, 3, NORM_BYTES, NULL},
    {QMAT_NODE_ROPE, "SIMT rope", record_rope, 3, sizeof(struct qmat_rope_params), NULL},
    {QMAT_NODE_SOFTMAX, "SIMT softmax", record_softmax, 3, sizeof(struct qmat_softmax_params),
     NULL},
    {QMAT_NODE_SUB, "SIMT elementwise", record_elementwise, 2, 0, NULL},
    {QMAT_NODE_DIV, "SIMT elementwise", record_elementwise, 2, 0, NULL},
    {QMAT_NODE_ADD_ID, "SIMT add_id", record_add_id, 3, 0, NULL},
    {QMAT_NODE_L2_NORM, "SIMT norm", record_norm, 3, NORM_BYTES, NULL},
    {QMAT_NODE_REDUCE, "SIMT reduce", record_reduce, 1, sizeof(struct qmat_reduce_params), NULL},
    {QMAT_NODE_TOP_K, "SIMT router", record_router, 1, 0, router_fits},
    {QMAT_NODE_ROUTER, "SIMT router", record_router, 2, ROUTER_BYTES, router_fits},
    {QMAT_NODE_SSM_CONV, "SIMT ssm_conv", record_ssm_conv, 2, 0, ssm_conv_fits},
    {QMAT_NODE_SSM_SCAN, "SIMT recurrence", record_recurrence, 7, 0, recurrence_fits},
    {QMAT_NODE_GATED_DELTA_NET, "SIMT recurrence", record_recurrence, 7, 0, recurrence_fits},
    {QMAT_NODE_WEIGHTED_SUM, "SIMT weighted_sum", record_weighted_sum, 3, 0, NULL},
    {QMAT_NODE_NORM_ROPE, "SIMT norm_rope", record_norm_rope, 5, sizeof(struct qmat_rope_params),
     norm_rope_fits},
};

static enum qmat_status check_type(const struct qmat_node_op *op,
                                   const struct qmat_operand *operand)
{
    const bool copies = op->opcode <= QMAT_NODE_SET_ROWS;
    switch (operand->type) {
    case QMAT_TYPE_F32:
    case QMAT_TYPE_F16:
    case QMAT_TYPE_BF16:
    case QMAT_TYPE_I32:
    case QMAT_TYPE_I64:
        return QMAT_OK;
    case QMAT_TYPE_Q8_0:
    case QMAT_TYPE_Q4_0:
    case QMAT_TYPE_Q4_1:
    case QMAT_TYPE_Q5_0:
    case QMAT_TYPE_Q5_1:
    case QMAT_TYPE_IQ4_NL:
        if (copies)
            return QMAT_OK;
        break;
    default:
        break;
    }
    const struct qmat_type_info *type = qmat_type_get(operand->type);
    return FAIL(QMAT_UNSUPPORTED, "it has no kernel for rows of %s",
                type ? type->name : "that type");
}

static enum qmat_status accepts(const struct qmat_node_impl *impl, void *handle,
                                const struct qmat_node_op *op)
{
    const struct node_kernel *kernel = impl->data;
    TRY(check_type(op, op->dst));
    for (size_t i = 0; i < QMAT_MAX_SOURCES; i++) {
        if (!op->src[i])
            continue;
        if (i >= kernel->sources)
            return FAIL(QMAT_UNSUPPORTED, "it takes no src[%zu]", i);
        TRY(check_type(op, op->src[i]));
    }
    TRY(node_params_are_known(op, kernel->params_bytes));
    TRY(node_modes_are_known(op));
    return kernel->fits ? kernel->fits(handle, op) : QMAT_OK;
}

static enum qmat_status record(const struct qmat_node_impl *impl, void *list,
                               const struct qmat_node_op *op)
{
    return ((const struct node_kernel *) impl->data)->record(list, op);
}

enum qmat_status nodes_offer(struct qmat_probe *probe)
{
    for (size_t i = 0; i < COUNT(node_kernels); i++) {
        const struct node_kernel *kernel = &node_kernels[i];
        TRY(qmat_offer_node(probe,
                            QMAT_PARAMS(qmat_node_impl, .opcode = kernel->opcode,
                                        .rank = QMAT_RANK_GENERIC, .kernels = kernel->kernels,
                                        .data = kernel, .accepts = accepts, .record = record)));
    }
    return QMAT_OK;
}
