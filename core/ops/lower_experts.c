/* The experts of a layer go to their plugin whole, or else become three mul_mat_ids and nodes.
 * Values in between are then f32, in temporaries of the list. */
#include "lower_fused.h"

#include "core/selection/select.h"

/* mul_mat_id takes the first two for its conversions. */
enum slot {
    SLOT_UP = 2,
    SLOT_GATE, /* and later the results of the experts */
};

struct lowering {
    qmat_list *list; /* NULL in a dry run */
    const struct experts *experts;
};

static enum qmat_status add_node(const struct lowering *it, struct qmat_node node)
{
    node.size = sizeof node;
    node.precision = it->experts->op.precision;
    return it->list ? qmat_list_node(it->list, &node)
                    : qmat_device_supports_node(it->experts->device, &node);
}

/* Makes `y` a temporary, with the product. */
static enum qmat_status add_product(const struct lowering *it, const qmat_weights *weights,
                                    const struct qmat_tensor *x, enum slot slot,
                                    struct qmat_tensor *y)
{
    const struct qmat_experts *op = &it->experts->op;
    *y = *QMAT_PARAMS(qmat_tensor, .type = QMAT_TYPE_F32, .dims = 3,
                      .shape = {weights->info.shape[1], op->ids->shape[0], it->experts->n});
    const uint64_t bytes = y->shape[0] * y->shape[1] * y->shape[2] * sizeof(float);
    if (bytes > qmat_device_get_max_buffer(it->experts->device))
        return FAIL(QMAT_UNSUPPORTED, "the experts' results are larger than any buffer");
    if (!it->list)
        return QMAT_OK;
    TRY(qmat_list_temporary(it->list, slot, bytes, &y->buffer));
    return qmat_list_mul_mat_id(it->list,
                                QMAT_PARAMS(qmat_mul_mat_id, .weights = weights, .x = x,
                                            .ids = op->ids, .y = y, .precision = op->precision));
}

static enum qmat_status add_biases(const struct lowering *it, const struct qmat_tensor *y,
                                   const struct qmat_tensor *biases)
{
    if (!biases)
        return QMAT_OK;
    return add_node(it, (struct qmat_node){.opcode = QMAT_NODE_ADD_ID,
                                           .src = {y, biases, it->experts->op.ids},
                                           .dst = y});
}

static enum qmat_status lower(const struct lowering *it)
{
    const struct qmat_experts *op = &it->experts->op;
    const struct qmat_tensor *x =
        QMAT_PARAMS(qmat_tensor, .buffer = op->x->buffer, .offset = op->x->offset,
                    .type = op->x->type, .dims = 3, .shape = {op->x->shape[0], 1, it->experts->n},
                    .stride = {[2] = op->x->dims > 1 ? op->x->stride[1] : 0});
    struct qmat_tensor gate, up, terms;
    TRY(add_product(it, op->gate, x, SLOT_GATE, &gate));
    TRY(add_product(it, op->up, x, SLOT_UP, &up));
    TRY(add_biases(it, &gate, op->gate_biases));
    TRY(add_biases(it, &up, op->up_biases));
    TRY(add_node(it, (struct qmat_node){.opcode = QMAT_NODE_GLU,
                                        .src = {&gate, &up},
                                        .dst = &up,
                                        .params = op->activation}));
    TRY(add_product(it, op->down, &up, SLOT_GATE, &terms));
    TRY(add_biases(it, &terms, op->down_biases));
    return add_node(it, (struct qmat_node){.opcode = QMAT_NODE_WEIGHTED_SUM,
                                           .src = {&terms, op->router_weights, op->residual},
                                           .dst = op->y});
}

/* A partial implementation keeps its products, as in lower_fused.c. */
static enum qmat_status can_fuse(const struct experts *experts, bool verify, bool *can)
{
    qmat_device *device = experts->device;
    *can = qmat_setting_get(device, "core.fusion", 1) && qmat_experts_are_accepted(experts);
    for (size_t i = 0; i < EXPERT_MATRICES && *can; i++)
        *can = !qmat_has_partial_above(device, expert_weights(&experts->op, i)->offer,
                                       QMAT_OP_MUL_MAT_ID);
    for (size_t i = 0; i < EXPERT_MATRICES && *can; i++) {
        const struct offer *offer = expert_weights(&experts->op, i)->offer;
        TRY(qmat_verify_fused(device, FUSION_EXPERTS, offer, offer, verify, can));
    }
    return QMAT_OK;
}

/* Only the last step writes memory of the host's, so a refusal of any step leaves the list's effect
 * as it was. */
enum qmat_status qmat_lower_experts(qmat_list *list, const struct experts *experts)
{
    bool can;
    TRY(can_fuse(experts, list, &can));
    if (can)
        return list ? qmat_record_experts(list, experts) : QMAT_OK;
    const enum qmat_status status = lower(&(struct lowering){list, experts});
    return list ? qmat_list_after_recording(list, status) : status;
}
