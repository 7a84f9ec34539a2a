/* The experts of a layer: validates the host's arguments. */
#include "core/selection/select.h"
#include "lower_fused.h"
#include "node_rules.h"
#include "shapes.h"

#define FLOAT (F32 | HALVES)

/* Not to be copied: `experts` points at the parameters. */
struct call {
    struct experts experts;
    unsigned allowed; /* a set of tensor_option */
    union node_params activation;
    struct qmat_operand y;
    struct access y_access;
};

static enum qmat_status check_weights(const struct call *call, size_t matrix, uint64_t k,
                                      uint64_t m)
{
    static const char *const names[EXPERT_MATRICES] = {"gate", "up", "down"};
    const struct qmat_experts *op = &call->experts.op;
    const qmat_weights *weights = expert_weights(op, matrix);
    const uint64_t *has = weights->info.shape, must[] = {k, m, op->up->info.shape[2], 1};
    REQUIRE(weights->device == call->experts.device, "%s belongs to another device", names[matrix]);
    REQUIRE(memcmp(has, must, sizeof must) == 0, "%s has the shape " SHAPE ", and must have " SHAPE,
            names[matrix], LENGTHS(has), LENGTHS(must));
    const struct access access = access_to_weights(weights);
    REQUIRE(!accesses_conflict(&call->y_access, &access), "y overlaps %s", names[matrix]);
    const struct requirements required = {weights->info.type, QMAT_OP_MUL_MAT_ID, op->precision, 0};
    const char *reason = qmat_impl_mismatch(&weights->offer->impl, &required);
    if (reason)
        return FAIL(QMAT_UNSUPPORTED,
                    "%s is packed for %s, which %s; name the ops and the strictest precision when "
                    "creating the weights",
                    names[matrix], weights->info.plugin, reason);
    return QMAT_OK;
}

/* A source of [length, rows]. */
struct source {
    const char *name;
    const struct qmat_tensor *tensor;
    unsigned rule; /* a set of operand_rule */
    uint64_t length, rows;
};

static enum qmat_status check_source(struct call *call, const struct source *source)
{
    if (!source->tensor && source->rule & OPTIONAL)
        return QMAT_OK;
    struct qmat_operand operand;
    struct access access;
    TRY(qmat_import_tensor(source->name, call->experts.device, source->tensor, call->allowed,
                           &operand, &access));
    REQUIRE(qmat_type_class(operand.type) & source->rule, "%s cannot be of type %d", source->name,
            (int) operand.type);
    const uint64_t must[] = {source->length, source->rows, 1, 1};
    REQUIRE(memcmp(operand.shape, must, sizeof must) == 0,
            "%s has the shape " SHAPE ", and must have " SHAPE, source->name,
            LENGTHS(operand.shape), LENGTHS(must));
    const bool overlaps = accesses_conflict(&call->y_access, &access);
    if (strcmp(source->name, "x") == 0)
        call->experts.is_over_x = overlaps;
    else
        REQUIRE(!overlaps || (source->rule & IN_PLACE && is_same_tensor(&operand, &call->y)),
                "y overlaps %s", source->name);
    return QMAT_OK;
}

static enum qmat_status check_operands(struct call *call)
{
    const struct qmat_experts *op = &call->experts.op;
    const uint64_t *up = op->up->info.shape, k = up[0], hidden = up[1], experts = up[2];
    const uint64_t m = call->y.shape[0], n = call->y.shape[1], used = op->ids->shape[0];
    REQUIRE(qmat_type_class(call->y.type) & FLOAT && call->y.shape[2] * call->y.shape[3] == 1,
            "y must be a matrix of floats");
    REQUIRE(experts >= 1 && experts <= QMAT_MAX_EXPERTS && used >= 1 && used <= QMAT_MAX_EXPERTS,
            "there are %" PRIu64 " experts and a token uses %" PRIu64 "; both must be 1 to %d",
            experts, used, QMAT_MAX_EXPERTS);
    REQUIRE(k >= 1 && hidden >= 1, "up has the shape " SHAPE ", and must not be empty",
            LENGTHS(up));
    TRY(check_weights(call, EXPERT_UP, k, hidden));
    TRY(check_weights(call, EXPERT_GATE, k, hidden));
    TRY(check_weights(call, EXPERT_DOWN, hidden, m));
    const struct source sources[] = {
        {"x", op->x, FLOAT, k, n},
        {"ids", op->ids, I32, used, n},
        {"router_weights", op->router_weights, F32, used, n},
        {"gate_biases", op->gate_biases, FLOAT | OPTIONAL, hidden, experts},
        {"up_biases", op->up_biases, FLOAT | OPTIONAL, hidden, experts},
        {"down_biases", op->down_biases, FLOAT | OPTIONAL, m, experts},
        {"residual", op->residual, FLOAT | OPTIONAL | IN_PLACE, m, n},
    };
    for (size_t i = 0; i < COUNT(sources); i++)
        TRY(check_source(call, &sources[i]));
    call->experts.n = m ? n : 0;
    return QMAT_OK;
}

/* An op with an empty result gets an n of 0. */
static enum qmat_status import_op(qmat_device *device, const struct qmat_experts *from,
                                  unsigned allowed, struct call *call)
{
    struct qmat_experts *op = &call->experts.op;
    REQUIRE(device, "the device is NULL");
    TRY(check_process(device));
    *call = (struct call){.experts.device = device, .allowed = allowed};
    TRY(IMPORT(qmat_experts, residual, op, from));
    TRY(qmat_check_precision(op->precision));
    REQUIRE(op->gate && op->up && op->down && op->ids, "gate, up, down or ids is NULL");
    TRY(qmat_node_rule(QMAT_NODE_GLU)->import(op->activation, &call->activation));
    op->activation = &call->activation.activation;
    TRY(qmat_import_tensor("y", device, op->y, allowed, &call->y, &call->y_access));
    call->y_access.writes = true;
    TRY(check_operands(call));
    /* A dry run, so that a step that nothing serves leaves the list as it was. */
    return call->experts.n ? qmat_lower_experts(NULL, &call->experts) : QMAT_OK;
}

enum qmat_status qmat_list_experts(qmat_list *list, const struct qmat_experts *op)
{
    struct call call;
    TRY(qmat_list_check_open(list));
    TRY(import_op(list->device, op, 0, &call));
    return call.experts.n ? qmat_lower_experts(list, &call.experts) : QMAT_OK;
}

enum qmat_status qmat_device_supports_experts(qmat_device *device, const struct qmat_experts *op)
{
    struct call call;
    return import_op(device, op, TENSOR_NO_BUFFER, &call);
}
