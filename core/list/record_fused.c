/* Hands a fused product to the plugin that serves its weights, in slices as slices.c does. */
#include "fused.h"

#include "core/tuning/tuning.h"
#include "operands.h"

/* The op for some of the tokens. Not to be copied: `op` points at the other members. */
struct slice {
    const struct fused *fused;
    struct qmat_fused_op op;
    struct qmat_fused_output_op outputs[QMAT_MAX_FUSED_OUTPUTS];
    struct operands operands;
};

static void make_slice(struct slice *slice, const struct fused *fused, uint64_t first,
                       uint64_t tokens)
{
    slice->fused = fused;
    struct operands *it = &slice->operands;
    begin_operands(it, fused->device, first, tokens);
    slice->op = *QMAT_PARAMS(qmat_fused_op, .precision = fused->precision, .norm = fused->norm);
    slice->op.x = add_tensor(it, fused->x, 1);
    slice->op.norm_weight = add_tensor(it, fused->norm_weight, NO_TOKENS);
    for (size_t i = 0; i < fused->count; i++) {
        const struct qmat_fused_output *from = &fused->outputs[i];
        struct qmat_fused_output_op *to = &slice->outputs[i];
        *to = *QMAT_PARAMS(qmat_fused_output_op, .activation = from->activation, .rope = from->rope,
                           .head_size = from->head_size);
        to->y = add_result(it, from->y, from->indices ? NO_TOKENS : 1);
        to->w = add_weights(it, from->weights);
        to->gate = add_weights(it, from->gate);
        to->bias = add_tensor(it, from->bias, NO_TOKENS);
        to->gate_bias = add_tensor(it, from->gate_bias, NO_TOKENS);
        to->positions = add_tensor(it, from->positions, 0);
        to->factors = add_tensor(it, from->factors, NO_TOKENS);
        to->residual = add_tensor(it, from->residual, 1);
        to->indices = add_tensor(it, from->indices, 0);
        slice->op.outputs[i] = to;
    }
}

static bool can_join(const struct fused *fused, size_t matrix)
{
    const struct offer *first = fused_offer(fused, 0), *offer = fused_offer(fused, matrix);
    return fused_weights(fused, matrix)->piece_count == 1 && offer->plugin == first->plugin &&
           offer->impl.record_fused == first->impl.record_fused;
}

static double token_work(const struct fused *fused)
{
    double weights = 0;
    for (const struct qmat_fused_output *it = fused->outputs; it < fused->outputs + fused->count;
         it++) {
        const uint64_t *shape = it->weights->info.shape;
        weights += (double) shape[0] * (double) shape[1] * (it->gate ? 2 : 1);
    }
    return qmat_token_work(weights, fused->precision);
}

bool qmat_fused_is_accepted(const struct fused *fused)
{
    const struct offer *offer = fused_offer(fused, 0);
    if (!offer->impl.record_fused)
        return false;
    for (size_t i = 0; i < 2 * fused->count; i++)
        if (fused_weights(fused, i) && !can_join(fused, i))
            return false;

    /* Of the slices, only the last has another size. */
    const uint64_t tokens = qmat_tokens_in_slice(fused->device, fused->n, token_work(fused));
    for (uint64_t first = 0;; first = (fused->n - 1) / tokens * tokens) {
        struct slice slice;
        make_slice(&slice, fused, first, tokens);
        if (offer->impl.accepts_fused(&offer->impl, fused->device->handle, &slice.op) != QMAT_OK)
            return false;
        if (first + tokens >= fused->n)
            return true;
    }
}

/* Each output gets the values that were tuned for it, if they fit. */
static enum qmat_status record_tuned(qmat_list *list, struct slice *slice)
{
    const struct fused *fused = slice->fused;
    const struct qmat_impl *impl = &fused_offer(fused, 0)->impl;
    const struct offer *offers[QMAT_MAX_FUSED_OUTPUTS] = {0};
    struct qmat_steering tunings[QMAT_MAX_FUSED_OUTPUTS];
    for (size_t i = 0; i < fused->count; i++) {
        offers[i] = fused_offer(fused, 2 * i);
        slice->outputs[i].steering = &tunings[i];
    }
    qmat_tuning_of_fused(fused->device, offers, &slice->op, !fused->is_known_answer, tunings);
    const enum qmat_status status = impl->record_fused(impl, list->handle, &slice->op);
    bool was_tuned = false;
    for (size_t i = 0; i < fused->count; i++) {
        was_tuned |= tunings[i].was_tuned;
        tunings[i].tuned = NULL;
    }
    return status == QMAT_UNSUPPORTED && was_tuned
               ? impl->record_fused(impl, list->handle, &slice->op)
               : status;
}

static enum qmat_status record_slices(qmat_list *list, const struct fused *fused)
{
    const double work = token_work(fused);
    const uint64_t tokens = qmat_tokens_in_slice(fused->device, fused->n, work);
    for (uint64_t first = 0; first < fused->n; first += tokens) {
        struct slice slice;
        make_slice(&slice, fused, first, tokens);
        if (first == 0)
            qmat_list_order(list, slice.operands.accesses, slice.operands.access_count);
        TRY(qmat_add_work(list, qmat_batch_work(work, slice.op.x->shape[1])));
        TRY(qmat_part_status(record_tuned(list, &slice), first != 0));
    }
    return QMAT_OK;
}

enum qmat_status qmat_record_fused(qmat_list *list, const struct fused *fused)
{
    TRY(qmat_list_after_recording(list, record_slices(list, fused)));
    list->latest_product = fused_offer(fused, 0);
    for (size_t i = 0; i < fused->count; i++) {
        TRY(qmat_list_note_weights(list, fused->outputs[i].weights));
        TRY(qmat_list_note_weights(list, fused->outputs[i].gate));
    }
    return QMAT_OK;
}
