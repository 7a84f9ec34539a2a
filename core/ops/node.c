/* Nodes: from the host's arguments to an op that a plugin can trust, by the rules of node_rules.c.
 */
#include "core/common/recurrence.h"
#include "core/list/list.h"
#include "core/selection/select.h"
#include "node_rules.h"

/* Not to be copied: `op` points at the other members. */
struct call {
    const struct node_rule *rule;
    struct qmat_node_op op;
    union node_params params;
    struct qmat_operand dst, dst2, src[QMAT_MAX_SOURCES];
    struct access accesses[2 + QMAT_MAX_SOURCES]; /* the results' first */
    size_t access_count;
    bool empty;
};

static bool is_empty(const struct qmat_operand *tensor)
{
    return !(tensor->shape[0] && tensor->shape[1] && tensor->shape[2] && tensor->shape[3]);
}

/* The stride of a dimension of length 1 means nothing, so plugins get the contiguous one. */
static void normalise_strides(struct qmat_operand *tensor)
{
    const struct qmat_type_info *type = qmat_type_get(tensor->type);
    uint64_t contiguous = type ? type->block_bytes : tensor->type == QMAT_TYPE_I64 ? 8 : 4;
    for (size_t i = 0; i < QMAT_MAX_DIMS; i++) {
        if (tensor->shape[i] == 1)
            tensor->stride[i] = contiguous;
        contiguous =
            tensor->stride[i] * (tensor->shape[i] / (i == 0 && type ? type->block_weights : 1));
    }
}

static enum qmat_status import_operand(const qmat_device *device, const char *name,
                                       const struct qmat_tensor *from, unsigned rule,
                                       unsigned allowed, struct qmat_operand *operand,
                                       struct access *access)
{
    allowed |= TENSOR_ANY_TYPE | (rule & ANY_STRIDE ? TENSOR_ANY_STRIDE : 0);
    TRY(qmat_import_tensor(name, device, from, allowed, operand, access));
    REQUIRE(qmat_type_class(operand->type) & rule,
            "%s cannot be of type %d, but only of:%s%s%s%s%s", name, (int) operand->type,
            rule & F32 ? " f32" : "", rule & HALVES ? " f16 bf16" : "", rule & I32 ? " i32" : "",
            rule & I64 ? " i64" : "", rule & QUANTIZED ? " quantized" : "");
    normalise_strides(operand);
    return QMAT_OK;
}

static enum qmat_status import_results(const qmat_device *device, const struct qmat_node *node,
                                       unsigned allowed, struct call *call)
{
    struct access *first = &call->accesses[0], *second = &call->accesses[1];
    TRY(import_operand(device, "dst", node->dst, call->rule->dst, allowed, &call->dst, first));
    first->writes = true;
    call->op.dst = &call->dst;
    call->access_count = 1;
    if (!call->rule->dst2)
        return node->dst2 ? FAIL(QMAT_UNSUPPORTED, "it takes no dst2") : QMAT_OK;
    TRY(import_operand(device, "dst2", node->dst2, call->rule->dst2, allowed, &call->dst2, second));
    second->writes = true;
    call->op.dst2 = &call->dst2;
    call->access_count = 2;
    REQUIRE(!accesses_conflict(first, second), "dst overlaps dst2");
    return QMAT_OK;
}

static bool scatters(const struct node_rule *rule, const struct qmat_node *node)
{
    for (size_t i = 0; i < QMAT_MAX_SOURCES; i++)
        if (rule->src[i] & SCATTERS && node->src[i])
            return true;
    return false;
}

static enum qmat_status import_operands(const qmat_device *device, const struct qmat_node *node,
                                        unsigned allowed, struct call *call)
{
    static const char *const names[QMAT_MAX_SOURCES] = {"src[0]", "src[1]", "src[2]", "src[3]",
                                                        "src[4]", "src[5]", "src[6]", "src[7]"};
    TRY(import_results(device, node, allowed, call));
    for (size_t i = 0; i < QMAT_MAX_SOURCES; i++) {
        const unsigned rule = call->rule->src[i];
        if (!node->src[i] && (rule == 0 || rule & OPTIONAL))
            continue;
        if (rule == 0)
            return FAIL(QMAT_UNSUPPORTED, "it takes no %s", names[i]);
        struct access *access = &call->accesses[call->access_count++];
        TRY(import_operand(device, names[i], node->src[i], rule, allowed, &call->src[i], access));
        REQUIRE(!accesses_conflict(&call->accesses[0], access) ||
                    (rule & IN_PLACE && !scatters(call->rule, node) &&
                     is_same_tensor(&call->dst, &call->src[i])),
                "dst overlaps %s", names[i]);
        /* With ids, one sequence's new state could land on the old state of another. */
        REQUIRE(!call->op.dst2 || !accesses_conflict(&call->accesses[1], access) ||
                    (rule & IN_PLACE2 && !node->src[STATE_IDS] &&
                     is_same_tensor(&call->dst2, &call->src[i])),
                "dst2 overlaps %s", names[i]);
        call->op.src[i] = &call->src[i];
    }
    return QMAT_OK;
}

static enum qmat_status validate(const qmat_device *device, const struct qmat_node *node,
                                 unsigned allowed, struct call *call)
{
    TRY(qmat_check_precision(node->precision));
    if (call->rule->import) {
        TRY(call->rule->import(node->params, &call->params));
        call->op.params = &call->params;
    } else if (node->params) {
        return FAIL(QMAT_UNSUPPORTED, "it takes no parameters");
    }
    TRY(import_operands(device, node, allowed, call));
    TRY(call->rule->check_shapes(&call->op));
    /* A scatter without rows has nothing to do either. */
    call->empty = is_empty(&call->dst) || (scatters(call->rule, node) && is_empty(&call->src[0]));
    REQUIRE(call->empty || qmat_is_disjoint(&call->dst),
            "the strides of dst make its elements overlap");
    REQUIRE(call->empty || !call->op.dst2 || qmat_is_disjoint(&call->dst2),
            "the strides of dst2 make its elements overlap");
    return QMAT_OK;
}

/* `allowed` is a set of tensor_option. */
static enum qmat_status import_node(const qmat_device *device, const struct qmat_node *from,
                                    unsigned allowed, struct call *call)
{
    struct qmat_node node;
    REQUIRE(device, "the device is NULL");
    TRY(check_process(device));
    TRY(IMPORT(qmat_node, dst2, &node, from));
    call->rule = qmat_node_rule(node.opcode);
    if (!call->rule)
        return FAIL(QMAT_UNSUPPORTED, "opcode %d is not one that qmat %s knows", (int) node.opcode,
                    qmat_version());
    call->op = *QMAT_PARAMS(qmat_node_op, .opcode = node.opcode, .precision = node.precision);
    const enum qmat_status status = validate(device, &node, allowed, call);
    return status == QMAT_OK ? status : FAIL(status, "%s: %s", call->rule->name, qmat_last_error());
}

static enum qmat_status record_tokens(qmat_list *list, const struct call *call, uint64_t first,
                                      uint64_t count)
{
    struct qmat_node_op op = call->op;
    struct qmat_operand dst = call->dst, src[QMAT_MAX_SOURCES];
    if (count < dst.shape[1]) {
        qmat_narrow(&dst, 1, first, count);
        op.dst = &dst;
        for (size_t i = 0; i < QMAT_MAX_SOURCES; i++) {
            if (!op.src[i] || !(call->rule->src[i] & SLICED))
                continue;
            src[i] = call->src[i];
            qmat_narrow(&src[i], 1, first, count);
            op.src[i] = &src[i];
        }
    }
    const struct node_offer *offer;
    TRY(qmat_select_node(list->device, &op, true, &offer));
    return qmat_list_record_node(list, offer, &op, qmat_node_work(&op), call->accesses,
                                 call->access_count);
}

enum qmat_status qmat_list_node(qmat_list *list, const struct qmat_node *node)
{
    struct call call;
    TRY(qmat_list_check_open(list));
    TRY(import_node(list->device, node, 0, &call));
    if (call.empty)
        return QMAT_OK;

    const uint64_t tokens = call.dst.shape[1];
    uint64_t slice = tokens;
    if (call.rule->dst & SLICED)
        slice =
            qmat_tokens_in_slice(list->device, tokens, qmat_node_work(&call.op) / (double) tokens);
    for (uint64_t first = 0; first < tokens; first += slice) {
        const enum qmat_status status = record_tokens(list, &call, first, slice);
        if (status != QMAT_OK && first > 0) {
            /* A refusal promises an unchanged list, which only the first slice can give. */
            list->state = LIST_BROKEN;
            return qmat_part_status(status, true);
        }
        TRY(status);
    }
    return QMAT_OK;
}

enum qmat_status qmat_device_supports_node(qmat_device *device, const struct qmat_node *node)
{
    struct call call;
    const struct node_offer *offer;
    TRY(import_node(device, node, TENSOR_NO_BUFFER, &call));
    return call.empty ? QMAT_OK : qmat_select_node(device, &call.op, false, &offer);
}

enum qmat_status
qmat_device_explain_node(qmat_device *device, const struct qmat_node *node, bool verify,
                         void (*each)(void *data, const struct qmat_choice *choice), void *data)
{
    struct call call;
    REQUIRE(each, "the callback is NULL");
    TRY(import_node(device, node, TENSOR_NO_BUFFER, &call));
    REQUIRE(!call.empty, "an empty node needs no implementation");
    return qmat_explain_node(device, &call.op, verify, each, data);
}
