/* Selects the implementation that serves a node, and explains the choice. */
#include "select.h"

#include <stdio.h>

/* With the verdicts locked. The message of a refusal says why it cannot serve. */
static enum qmat_status ask(const qmat_device *device, const struct node_offer *offer,
                            const struct qmat_node_op *op)
{
    if (offer->failure[0])
        return FAIL(QMAT_UNSUPPORTED, "%s", offer->failure);
    if (offer->impl.accepts(&offer->impl, device->handle, op) == QMAT_OK)
        return QMAT_OK;
    return FAIL(QMAT_UNSUPPORTED, "declines: %s", qmat_last_error());
}

/* With the verdicts locked. */
static enum qmat_status find_best(qmat_device *device, const struct qmat_node_op *op, bool verify,
                                  const struct node_offer **best)
{
    char reasons[MESSAGE_BYTES] = "";
    bool may_stand_in = true;
    for (size_t i = 0; i < device->node_offer_count; i++) {
        struct node_offer *offer = &device->node_offers[i];
        if (offer->impl.opcode != op->opcode || (!offer->forced && !may_stand_in))
            continue;
        enum qmat_status status = ask(device, offer, op);
        if (status == QMAT_OK && verify && !offer->verified) {
            TRY(qmat_verify_node(device, offer));
            status = ask(device, offer, op);
        }
        if (status == QMAT_OK) {
            *best = offer;
            return QMAT_OK;
        }
        may_stand_in &= !(offer->forced && offer->failure[0]);
        const size_t used = strlen(reasons);
        (void) snprintf(reasons + used, sizeof reasons - used, "; %s %s", offer->plugin->info.name,
                        qmat_last_error());
    }
    return FAIL(QMAT_UNSUPPORTED, "nothing serves %s on %s%s", qmat_opcode_name(op->opcode),
                device->found->info.name, reasons[0] ? reasons : ": no plugin offers it");
}

enum qmat_status qmat_select_node(qmat_device *device, const struct qmat_node_op *op, bool verify,
                                  const struct node_offer **offer)
{
    *offer = NULL;
    TRY(check_process(device));
    pthread_mutex_lock(&device->verdicts);
    const enum qmat_status status = find_best(device, op, verify, offer);
    pthread_mutex_unlock(&device->verdicts);
    return status;
}

static void give_reason(qmat_device *device, const struct qmat_node_op *op,
                        const struct node_offer *offer, const struct node_offer *best,
                        char text[MESSAGE_BYTES])
{
    pthread_mutex_lock(&device->verdicts);
    const bool accepted = ask(device, offer, op) == QMAT_OK;
    pthread_mutex_unlock(&device->verdicts);
    if (!accepted || !best)
        (void) snprintf(text, MESSAGE_BYTES, "%s", accepted ? NO_STAND_IN : qmat_last_error());
    else
        qmat_explain_rank(offer->impl.rank, best->impl.rank, best->plugin,
                          best->forced && !offer->forced, text);
}

enum qmat_status qmat_explain_node(qmat_device *device, const struct qmat_node_op *op, bool verify,
                                   void (*each)(void *data, const struct qmat_choice *choice),
                                   void *data)
{
    const struct node_offer *best;
    const enum qmat_status status = qmat_select_node(device, op, verify, &best);
    if (status != QMAT_OK && status != QMAT_UNSUPPORTED)
        return status;

    char text[MESSAGE_BYTES];
    if (best) {
        (void) snprintf(text, sizeof text, "has the highest rank (%" PRId32 ")", best->impl.rank);
        each(data, QMAT_PARAMS(qmat_choice, .plugin = best->plugin->info.name,
                               .kernels = best->impl.kernels, .reason = text, .serves = true));
    }
    for (size_t i = 0; i < device->node_offer_count; i++) {
        const struct node_offer *offer = &device->node_offers[i];
        if (offer->impl.opcode != op->opcode || offer == best)
            continue;
        give_reason(device, op, offer, best, text);
        each(data, QMAT_PARAMS(qmat_choice, .plugin = offer->plugin->info.name,
                               .kernels = offer->impl.kernels, .reason = text));
    }
    return QMAT_OK;
}
