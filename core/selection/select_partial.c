/* Partial implementations: kernels for some ops on weights that another implementation holds. */
#include "core/tuning/tuning.h"
#include "select.h"

#include <stdio.h>

#define OP_FORMAT "%s at m=%" PRIu64 " n=%" PRIu64 " k=%" PRIu64
#define OP_VALUES(op)                                                                 \
    qmat_type_get((op)->w->type)->name, (op)->w->shape[1], (op)->y->shape[n_dim(op)], \
        (op)->w->shape[0]

bool qmat_partial_misreads(const struct offer *partial, const struct offer *holder,
                           char text[MESSAGE_BYTES])
{
    const char *reads = packing_name(&partial->impl), *holds = packing_name(&holder->impl);
    if (holds && strcmp(reads, holds) == 0)
        return false;
    (void) snprintf(text, MESSAGE_BYTES, "reads the packing %s, but %s packs the weights %s%s",
                    reads, holder->plugin->info.name, holds ? "as " : "in a private layout",
                    holds ? holds : "");
    return true;
}

bool qmat_has_partial_above(const qmat_device *device, const struct offer *holder, uint64_t ops)
{
    for (const struct offer *offer = device->offers; offer < holder; offer++)
        if (offer_is_partial(offer) && offer->impl.type == holder->impl.type &&
            offer->impl.ops & ops)
            return true;
    return false;
}

/* QMAT_UNSUPPORTED, with the reason, if it is set aside for such ops. */
static enum qmat_status check_usable(qmat_device *device, struct offer *partial,
                                     const struct offer *holder,
                                     const struct requirements *required, bool verify)
{
    char text[MESSAGE_BYTES];
    if (required->ops != QMAT_OP_MUL_MAT_PLAIN && qmat_partial_misreads(partial, holder, text))
        return FAIL(QMAT_UNSUPPORTED, "%s %s", partial->plugin->info.name, text);
    pthread_mutex_lock(&device->verdicts);
    enum qmat_status status = verify ? qmat_verify(device, partial, holder, required) : QMAT_OK;
    if (status == QMAT_OK && partial->failure[0])
        status = FAIL(QMAT_UNSUPPORTED, "%s %s", partial->plugin->info.name, partial->failure);
    pthread_mutex_unlock(&device->verdicts);
    return status;
}

enum qmat_status qmat_select_partial(qmat_device *device, struct selected_op *selected, bool verify)
{
    const struct qmat_op *op = selected->op;
    const struct offer *holder = selected->offer;
    const struct requirements required = {op->w->type, op->kind, op->precision, 0};
    for (struct offer *offer = device->offers; offer < holder; offer++) {
        if (!offer_is_partial(offer) || offer->impl.type != required.type ||
            qmat_impl_mismatch(&offer->impl, &required))
            continue;
        const char *name = offer->plugin->info.name;
        enum qmat_status status = check_usable(device, offer, holder, &required, false);
        if (status == QMAT_OK &&
            !qmat_accepts_slices(device, &(struct selected_op){op, selected->weights, offer})) {
            if (verify)
                qmat_log(device, QMAT_LOG_DEBUG, "%s leaves " OP_FORMAT " to the next: %s", name,
                         OP_VALUES(op), qmat_last_error());
            continue;
        }
        if (status == QMAT_OK && verify)
            status = check_usable(device, offer, holder, &required, true);
        if (status == QMAT_OK && verify)
            status = qmat_verify_variant(device, offer, holder, op);
        if (status == QMAT_UNSUPPORTED && !offer->forced)
            continue;
        TRY(status);
        if (verify)
            qmat_log(device, QMAT_LOG_DEBUG, "%s accepts " OP_FORMAT, name, OP_VALUES(op));
        selected->offer = offer;
        break;
    }
    return QMAT_OK;
}
