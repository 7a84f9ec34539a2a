/* Selects the implementation that serves a type, op and precision, and explains the choice. */
#include "select.h"
#include "core/formats/formats.h"

#include <stdio.h>

enum qmat_status qmat_check_precision(enum qmat_precision precision)
{
    REQUIRE(precision >= QMAT_PRECISION_FAST && precision <= QMAT_PRECISION_EXACT,
            "%d is not a precision", (int) precision);
    return QMAT_OK;
}

/* Why an implementation of the right type cannot serve, or NULL if it can. */
const char *qmat_impl_mismatch(const struct qmat_impl *impl, const struct requirements *required)
{
    const uint64_t missing = required->ops & ~impl->ops;
    if (missing & QMAT_OP_MUL_MAT)
        return "has no mul_mat on packed weights";
    if (missing & QMAT_OP_MUL_MAT_ID)
        return "has no mul_mat_id";
    if (missing & QMAT_OP_PACK)
        return "cannot pack weights on the device";
    if (missing)
        return "has no mul_mat on plain tensors";
    if (required->precision > impl->strictest)
        return "has no kernel of that precision";
    if (required->k && impl->band_rows && impl->band_bytes(impl, required->k) == 0)
        return "does not take rows of that length";
    return NULL;
}

static const char *rejection(const struct offer *offer, const struct requirements *required)
{
    return offer->failure[0] ? offer->failure : qmat_impl_mismatch(&offer->impl, required);
}

/* With the verdicts locked. `*best` is NULL if nothing serves. */
static enum qmat_status find_best(qmat_device *device, const struct requirements *required,
                                  bool verify, const struct offer **best)
{
    *best = NULL;
    for (size_t i = 0; i < device->offer_count && !*best; i++) {
        struct offer *offer = &device->offers[i];
        if (offer->impl.type != required->type || rejection(offer, required))
            continue;
        if (verify)
            TRY(qmat_verify(device, offer, required));
        if (!offer->failure[0])
            *best = offer;
    }
    return QMAT_OK;
}

/* The offer to report for a plugin: its best one that can serve, or else its best one. */
static const struct offer *offer_of(const qmat_device *device, const struct plugin *plugin,
                                    const struct requirements *required)
{
    const struct offer *first = NULL;
    for (size_t i = 0; i < device->offer_count; i++) {
        const struct offer *offer = &device->offers[i];
        if (offer->plugin != plugin || offer->impl.type != required->type)
            continue;
        if (!rejection(offer, required))
            return offer;
        if (!first)
            first = offer;
    }
    return first;
}

void qmat_explain_rank(int32_t rank, int32_t best_rank, const struct plugin *best,
                       char text[MESSAGE_BYTES])
{
    if (rank == best_rank)
        (void) snprintf(text, MESSAGE_BYTES, "ties with %s, whose name comes first",
                        best->info.name);
    else
        (void) snprintf(text, MESSAGE_BYTES, "has a lower rank (%" PRId32 ") than %s", rank,
                        best->info.name);
}

/* Why a plugin does not serve. The reason is kept in `text` if it has to be put together. */
static struct qmat_choice explain_rejection(const struct plugin_probe *probe,
                                            const struct requirements *required,
                                            const struct offer *best, char text[MESSAGE_BYTES])
{
    const struct offer *offer = offer_of(probe->api.device, probe->plugin, required);
    if (!offer)
        (void) snprintf(text, MESSAGE_BYTES, "%s",
                        probe->refusal[0] ? probe->refusal : "does not offer this type");
    else if (!best || rejection(offer, required))
        (void) snprintf(text, MESSAGE_BYTES, "%s", rejection(offer, required));
    else
        qmat_explain_rank(offer->impl.rank, best->impl.rank, best->plugin, text);
    return (struct qmat_choice){sizeof(struct qmat_choice), probe->plugin->info.name,
                                offer ? offer->impl.kernels : "", text, false};
}

static enum qmat_status no_implementation(const qmat_device *device,
                                          const struct requirements *required)
{
    qmat_fail(QMAT_UNSUPPORTED, "nothing serves %s on %s", qmat_type_get(required->type)->name,
              device->found->info.name);
    for (const struct plugin_probe *probe = device->probes; probe->plugin; probe++) {
        char text[MESSAGE_BYTES];
        const struct qmat_choice choice = explain_rejection(probe, required, NULL, text);
        qmat_fail(QMAT_UNSUPPORTED, "%s; %s %s", qmat_last_error(), choice.plugin, choice.reason);
    }
    return QMAT_UNSUPPORTED;
}

enum qmat_status qmat_select(qmat_device *device, const struct requirements *required,
                             const struct offer **offer)
{
    TRY(check_process(device));
    pthread_mutex_lock(&device->verdicts);
    enum qmat_status status = find_best(device, required, true, offer);
    if (status == QMAT_OK && !*offer)
        status = no_implementation(device, required);
    pthread_mutex_unlock(&device->verdicts);
    return status;
}

enum qmat_status qmat_select_for_op(qmat_device *device, const struct qmat_op *op,
                                    const struct offer *packing, const struct offer **offer)
{
    *offer = packing;
    if (packing)
        return qmat_verify_variant(device, packing, op);
    enum qmat_status status;
    do {
        TRY(qmat_select(device, &(struct requirements){op->w->type, op->kind, op->precision, 0},
                        offer));
        status = qmat_verify_variant(device, *offer, op);
    } while (status == QMAT_UNSUPPORTED);
    return status;
}

enum qmat_status qmat_device_explain(qmat_device *device, enum qmat_type type, uint64_t ops,
                                     bool verify,
                                     void (*each)(void *data, const struct qmat_choice *choice),
                                     void *data)
{
    REQUIRE(device && each, "the device or the callback is NULL");
    TRY(check_process(device));
    TRY(qmat_check_row(type, 0));
    REQUIRE(ops != 0 && ops < 2 * (uint64_t) QMAT_OP_PACK, "ops is not a set of qmat_op_kind");
    const struct requirements required = {type, ops, QMAT_PRECISION_DEFAULT, 0};

    /* The lock is never held over the callback, which may well call into qmat. */
    const struct offer *best;
    pthread_mutex_lock(&device->verdicts);
    const enum qmat_status status = find_best(device, &required, verify, &best);
    pthread_mutex_unlock(&device->verdicts);
    TRY(status);

    char text[MESSAGE_BYTES];
    if (best) {
        if (device->probes[0].api.forced)
            (void) snprintf(text, sizeof text, "was asked for by name");
        else
            (void) snprintf(text, sizeof text, "has the highest rank (%" PRId32 ")",
                            best->impl.rank);
        each(data, QMAT_PARAMS(qmat_choice, .plugin = best->plugin->info.name,
                               .kernels = best->impl.kernels, .reason = text, .serves = true));
    }
    for (const struct plugin_probe *probe = device->probes; probe->plugin; probe++) {
        if (best && probe->plugin == best->plugin)
            continue;
        pthread_mutex_lock(&device->verdicts);
        const struct qmat_choice choice = explain_rejection(probe, &required, best, text);
        pthread_mutex_unlock(&device->verdicts);
        each(data, &choice);
    }
    return QMAT_OK;
}
