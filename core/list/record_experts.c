/* Hands the experts of a layer to the plugin that serves their weights, in slices as slices.c does.
 */
#include "experts.h"

#include "core/tuning/tuning.h"
#include "operands.h"

/* The op for some of the tokens. Not to be copied: `op` points at the operands. */
struct slice {
    struct qmat_experts_op op;
    struct operands operands;
    size_t early_accesses; /* those that may come before a running router has ended */
};

static void make_slice(struct slice *slice, const struct experts *experts, uint64_t first,
                       uint64_t tokens)
{
    const struct qmat_experts *from = &experts->op;
    struct qmat_experts_op *to = &slice->op;
    struct operands *it = &slice->operands;
    begin_operands(it, experts->device, first, tokens);
    *to =
        *QMAT_PARAMS(qmat_experts_op, .precision = from->precision, .activation = from->activation);
    to->x = add_tensor(it, from->x, 1);
    to->gate = add_weights(it, from->gate);
    to->up = add_weights(it, from->up);
    to->down = add_weights(it, from->down);
    to->gate_biases = add_tensor(it, from->gate_biases, NO_TOKENS);
    to->up_biases = add_tensor(it, from->up_biases, NO_TOKENS);
    to->down_biases = add_tensor(it, from->down_biases, NO_TOKENS);
    to->residual = add_tensor(it, from->residual, 1);
    slice->early_accesses = it->access_count;
    to->ids = add_tensor(it, from->ids, 1);
    to->router_weights = add_tensor(it, from->router_weights, 1);
    to->y = add_result(it, from->y, 1);
}

static double token_work(const struct qmat_experts *op)
{
    const uint64_t *up = op->up->info.shape, m = op->down->info.shape[1];
    return qmat_token_work((double) op->ids->shape[0] * (double) up[1] * (double) (2 * up[0] + m),
                           op->precision);
}

bool qmat_experts_are_accepted(const struct experts *experts)
{
    const struct qmat_experts *op = &experts->op;
    const struct offer *offer = op->up->offer;
    if (!offer->impl.record_experts || op->x->type == QMAT_TYPE_BF16)
        return false;
    for (size_t i = 0; i < EXPERT_MATRICES; i++) {
        const qmat_weights *weights = expert_weights(op, i);
        if (weights->piece_count != 1 || weights->offer->plugin != offer->plugin ||
            weights->offer->impl.record_experts != offer->impl.record_experts)
            return false;
    }

    /* One slice's result could land on the input of the next. Only the last has another size. */
    const uint64_t tokens = qmat_tokens_in_slice(experts->device, experts->n, token_work(op));
    if (experts->is_over_x && tokens < experts->n)
        return false;
    for (uint64_t first = 0;; first = (experts->n - 1) / tokens * tokens) {
        struct slice slice;
        make_slice(&slice, experts, first, tokens);
        if (offer->impl.accepts_experts(&offer->impl, experts->device->handle, &slice.op) !=
            QMAT_OK)
            return false;
        if (first + tokens >= experts->n)
            return true;
    }
}

/* What was tuned for the weights in a mul_mat_id of their own. */
static struct qmat_steering tuning_of(const struct experts *experts, const qmat_weights *weights,
                                      const struct qmat_operand *w, const struct qmat_operand *ids)
{
    if (experts->is_known_answer)
        return (struct qmat_steering){0};
    const struct qmat_operand y = {sizeof y,
                                   .shape = {w->shape[1], ids->shape[0], ids->shape[1], 1}};
    return qmat_tuning_of(experts->device, weights->offer,
                          QMAT_PARAMS(qmat_op, .kind = QMAT_OP_MUL_MAT_ID,
                                      .precision = experts->op.precision, .w = w, .y = &y,
                                      .ids = ids));
}

static enum qmat_status record_tuned(qmat_list *list, const struct experts *experts,
                                     struct qmat_experts_op op)
{
    const struct qmat_impl *impl = &experts->op.up->offer->impl;
    struct qmat_steering up = tuning_of(experts, experts->op.up, op.up, op.ids);
    struct qmat_steering down = tuning_of(experts, experts->op.down, op.down, op.ids);
    op.up_steering = &up;
    op.down_steering = &down;
    const enum qmat_status status = impl->record_experts(impl, list->handle, &op);
    if (status != QMAT_UNSUPPORTED || !(up.was_tuned || down.was_tuned))
        return status;
    up.tuned = down.tuned = NULL;
    return impl->record_experts(impl, list->handle, &op);
}

/* Lets the op start beside its router, if that was recorded since the last barrier. */
static bool join_router(qmat_list *list, const struct experts *experts, struct slice *slice)
{
    const struct running_router *router = &list->router;
    struct qmat_experts_op *op = &slice->op;
    if (!router->exists || !experts->op.up->offer->impl.overlaps_router ||
        op->x->shape[1] != experts->n || router->logits.shape[0] != op->up->shape[2] ||
        !is_same_tensor(&router->ids, op->ids) ||
        !qmat_list_join(list, slice->operands.accesses, slice->operands.access_count,
                        slice->early_accesses))
        return false;
    op->logits = &router->logits;
    return true;
}

static enum qmat_status record_slices(qmat_list *list, const struct experts *experts)
{
    const double work = token_work(&experts->op);
    const uint64_t tokens = qmat_tokens_in_slice(experts->device, experts->n, work);
    for (uint64_t first = 0; first < experts->n; first += tokens) {
        struct slice slice;
        make_slice(&slice, experts, first, tokens);
        if (first == 0 && !join_router(list, experts, &slice))
            qmat_list_order(list, slice.operands.accesses, slice.operands.access_count);
        TRY(qmat_add_work(list, qmat_batch_work(work, slice.op.x->shape[1])));
        TRY(qmat_part_status(record_tuned(list, experts, slice.op), first != 0));
    }
    return QMAT_OK;
}

enum qmat_status qmat_record_experts(qmat_list *list, const struct experts *experts)
{
    TRY(qmat_list_after_recording(list, record_slices(list, experts)));
    list->latest_product = experts->op.up->offer;
    for (size_t i = 0; i < EXPERT_MATRICES; i++)
        TRY(qmat_list_note_weights(list, expert_weights(&experts->op, i)));
    return QMAT_OK;
}
