/* mul_mat and mul_mat_id: from the host's arguments to an op that a plugin can trust. */
#include "core/list/list.h"
#include "core/selection/select.h"
#include "shapes.h"

#include <string.h>

enum role {
    Y,
    X,
    W,
    IDS,
    ROLES,
};

struct call {
    struct qmat_op op;
    const qmat_weights *weights;     /* or NULL */
    const struct qmat_tensor *x, *y; /* the host's */
    struct qmat_operand operand[ROLES];
    struct access access[ROLES]; /* zero for a role that the op lacks */
};

static enum qmat_status import_x_and_y(const qmat_list *list, const struct qmat_tensor *x,
                                       const struct qmat_tensor *y, struct call *call)
{
    TRY(qmat_check_precision(call->op.precision));
    TRY(qmat_import_tensor("x", list->device, x, 0, &call->operand[X], &call->access[X]));
    TRY(qmat_import_tensor("y", list->device, y, 0, &call->operand[Y], &call->access[Y]));
    REQUIRE(x->type != QMAT_TYPE_I32, "x must be of type f32, f16 or bf16");
    REQUIRE(y->type != QMAT_TYPE_I32, "y must be of type f32, f16 or bf16");
    call->x = x;
    call->y = y;
    call->access[Y].writes = true;
    call->op.size = sizeof call->op;
    call->op.w = &call->operand[W];
    call->op.x = &call->operand[X];
    call->op.y = &call->operand[Y];
    return QMAT_OK;
}

static enum qmat_status import_weights(const qmat_list *list, const qmat_weights *weights,
                                       struct call *call)
{
    REQUIRE(weights->device == list->device, "the weights belong to another device");
    call->weights = weights;
    call->access[W] = access_to_weights(weights);
    struct qmat_operand *w = &call->operand[W];
    *w = (struct qmat_operand){.size = sizeof *w, .type = weights->info.type};
    memcpy(w->shape, weights->info.shape, sizeof w->shape);

    const struct requirements required = {w->type, call->op.kind, call->op.precision, 0};
    const char *reason = qmat_impl_mismatch(&weights->offer->impl, &required);
    if (reason)
        return FAIL(QMAT_UNSUPPORTED,
                    "these weights are packed for %s, which %s; name the ops and the strictest "
                    "precision when creating them",
                    weights->info.plugin, reason);
    return QMAT_OK;
}

static enum qmat_status record_product(qmat_list *list, const struct call *call)
{
    const struct qmat_op *op = &call->op;
    struct access accesses[ROLES];
    size_t count = 0;
    for (size_t role = 0; role < ROLES; role++)
        if (call->access[role].end > 0)
            accesses[count++] = call->access[role];
    struct selected_op selected = {op, call->weights, NULL};
    TRY(qmat_select_for_op(list->device, &selected));
    return qmat_list_record(list, &selected, accesses, count);
}

static enum qmat_status make_f32_temporary(qmat_list *list, const struct call *call, enum role role,
                                           struct qmat_tensor *tensor)
{
    const uint64_t *shape = call->operand[role].shape;
    *tensor = *QMAT_PARAMS(qmat_tensor, .type = QMAT_TYPE_F32, .dims = QMAT_MAX_DIMS,
                           .shape = {shape[0], shape[1], shape[2], shape[3]});
    const uint64_t bytes = shape[0] * shape[1] * shape[2] * shape[3] * sizeof(float);
    return qmat_list_after_recording(list, qmat_list_temporary(list, role, bytes, &tensor->buffer));
}

static enum qmat_status convert(qmat_list *list, const struct qmat_tensor *to,
                                const struct qmat_tensor *from)
{
    return qmat_list_node(
        list, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_COPY, .src = {from}, .dst = to));
}

/* Plugins read f32 and f16, and write f32. Other types go through temporaries. Only the last step
 * writes memory of the host's, so a refusal of any step leaves the list's effect as it was. */
static enum qmat_status record_converted(qmat_list *list, const struct call *call)
{
    const bool x_differs = call->x->type == QMAT_TYPE_BF16;
    const bool y_differs = call->y->type != QMAT_TYPE_F32;
    struct qmat_tensor x, y;
    if (x_differs) {
        TRY(make_f32_temporary(list, call, X, &x));
        TRY(convert(list, &x, call->x));
    }
    if (y_differs)
        TRY(make_f32_temporary(list, call, Y, &y));
    struct call inner = *call;
    TRY(import_x_and_y(list, x_differs ? &x : call->x, y_differs ? &y : call->y, &inner));
    TRY(record_product(list, &inner));
    return y_differs ? convert(list, call->y, &y) : QMAT_OK;
}

/* Checks what both ops have in common, and records. */
static enum qmat_status record(qmat_list *list, const struct call *call, const uint64_t *y_shape)
{
    const struct qmat_op *op = &call->op;
    const uint64_t k = op->w->shape[0];
    REQUIRE(op->x->shape[0] == k, "the weights have k = %" PRIu64 ", but x has k = %" PRIu64, k,
            op->x->shape[0]);
    REQUIRE(memcmp(op->y->shape, y_shape, sizeof op->y->shape) == 0,
            "y has the shape " SHAPE ", but the result is " SHAPE, LENGTHS(op->y->shape),
            LENGTHS(y_shape));
    if (call->access[Y].begin == call->access[Y].end)
        return QMAT_OK;
    REQUIRE(k >= 1 && k <= QMAT_MAX_K, "k is %" PRIu64 ", and must be 1 to %d", k, QMAT_MAX_K);
    REQUIRE(qmat_is_disjoint(op->y), "the strides of y make its vectors overlap");

    static const char *const names[ROLES] = {"y", "x", "w", "ids"};
    for (size_t role = X; role < ROLES; role++)
        REQUIRE(!accesses_conflict(&call->access[Y], &call->access[role]), "y overlaps %s",
                names[role]);
    if (call->x->type == QMAT_TYPE_BF16 || call->y->type != QMAT_TYPE_F32)
        return record_converted(list, call);
    return record_product(list, call);
}

enum qmat_status qmat_list_mul_mat(qmat_list *list, const struct qmat_mul_mat *op)
{
    struct qmat_mul_mat args;
    TRY(qmat_list_check_open(list));
    TRY(IMPORT(qmat_mul_mat, precision, &args, op));
    REQUIRE(!args.weights != !args.w, "mul_mat takes exactly one of weights and w");
    struct call call = {.op.kind = args.weights ? QMAT_OP_MUL_MAT : QMAT_OP_MUL_MAT_PLAIN,
                        .op.precision = args.precision};
    TRY(import_x_and_y(list, args.x, args.y, &call));
    if (args.weights)
        TRY(import_weights(list, args.weights, &call));
    else
        TRY(qmat_import_tensor("w", list->device, args.w, 0, &call.operand[W], &call.access[W]));
    REQUIRE(call.operand[W].type != QMAT_TYPE_I32, "w must be of type f32, f16 or bf16");

    const uint64_t *w = call.operand[W].shape;
    const uint64_t *x = call.operand[X].shape;
    REQUIRE(divides(w[2], x[2]) && divides(w[3], x[3]),
            "weights of the shape " SHAPE " cannot be broadcast over the batch of x, " SHAPE,
            LENGTHS(w), LENGTHS(x));
    return record(list, &call, (uint64_t[]){w[1], x[1], x[2], x[3]});
}

enum qmat_status qmat_list_mul_mat_id(qmat_list *list, const struct qmat_mul_mat_id *op)
{
    struct qmat_mul_mat_id args;
    TRY(qmat_list_check_open(list));
    TRY(IMPORT(qmat_mul_mat_id, precision, &args, op));
    REQUIRE(args.weights, "the weights are NULL");
    struct call call = {.op.kind = QMAT_OP_MUL_MAT_ID, .op.precision = args.precision};
    TRY(import_x_and_y(list, args.x, args.y, &call));
    TRY(import_weights(list, args.weights, &call));
    TRY(qmat_import_tensor("ids", list->device, args.ids, 0, &call.operand[IDS],
                           &call.access[IDS]));
    REQUIRE(args.ids->type == QMAT_TYPE_I32, "ids must be of type i32");
    call.op.ids = &call.operand[IDS];

    const uint64_t *w = call.operand[W].shape;
    const uint64_t *x = call.operand[X].shape;
    const uint64_t *ids = call.operand[IDS].shape;
    REQUIRE(w[2] >= 1 && w[2] <= QMAT_MAX_EXPERTS && w[3] == 1,
            "mul_mat_id takes weights of [k, m, 1 to %d experts], not " SHAPE, QMAT_MAX_EXPERTS,
            LENGTHS(w));
    REQUIRE(ids[2] == 1 && ids[3] == 1 && x[3] == 1 && x[2] == ids[1] && divides(x[1], ids[0]),
            "x of the shape " SHAPE " does not go with ids of the shape " SHAPE, LENGTHS(x),
            LENGTHS(ids));
    return record(list, &call, (uint64_t[]){w[1], ids[0], ids[1], 1});
}
