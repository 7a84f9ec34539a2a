/* Selects the implementation that serves a type, op and precision, and explains the choice. */
#include "select.h"
#include "core/formats/formats.h"

#include <stdio.h>

static const char *rejection(const struct offer *offer, const struct requirements *required)
{
    return offer->failure[0] ? offer->failure : qmat_impl_mismatch(&offer->impl, required);
}

/* With the verdicts locked. `*best` is not partial, and is NULL if nothing serves. */
static enum qmat_status find_best(qmat_device *device, const struct requirements *required,
                                  bool verify, const struct offer **best)
{
    *best = NULL;
    bool may_stand_in = true;
    for (size_t i = 0; i < device->offer_count && !*best; i++) {
        struct offer *offer = &device->offers[i];
        if (!offer->forced && !may_stand_in)
            break;
        if (offer->impl.type != required->type || offer_is_partial(offer) ||
            qmat_impl_mismatch(&offer->impl, required))
            continue;
        if (verify)
            TRY(qmat_verify(device, offer, offer, required));
        if (!offer->failure[0])
            *best = offer;
        else if (offer->forced)
            may_stand_in = false;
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

void qmat_explain_rank(int32_t rank, int32_t best_rank, const struct plugin *best, bool forced,
                       char text[MESSAGE_BYTES])
{
    if (forced)
        (void) snprintf(text, MESSAGE_BYTES, "comes after %s, which was asked for by name",
                        best->info.name);
    else if (rank == best_rank)
        (void) snprintf(text, MESSAGE_BYTES, "ties with %s, whose name comes first",
                        best->info.name);
    else
        (void) snprintf(text, MESSAGE_BYTES, "has a lower rank (%" PRId32 ") than %s", rank,
                        best->info.name);
}

/* For a partial offer that comes before the holder. Returns whether it serves. */
static bool explain_partial(const struct offer *offer, const struct offer *holder,
                            const struct requirements *required, char text[MESSAGE_BYTES])
{
    const bool packed = required->ops != QMAT_OP_MUL_MAT_PLAIN;
    if (packed && qmat_partial_misreads(offer, holder, text))
        return false;
    char why[32] = "was asked for by name";
    if (!offer->forced)
        (void) snprintf(why, sizeof why, "has rank %" PRId32, offer->impl.rank);
    (void) snprintf(text, MESSAGE_BYTES, "%s, and takes the ops that it accepts from %s%s", why,
                    holder->plugin->info.name, packed ? ", on the same weights" : "");
    return true;
}

/* The answer of a plugin other than that of `best`. The reason is kept in `text`. */
static struct qmat_choice explain_other(const struct plugin_probe *probe,
                                        const struct requirements *required,
                                        const struct offer *best, char text[MESSAGE_BYTES])
{
    const struct offer *offer = offer_of(probe->api.device, probe->plugin, required);
    bool serves = false;
    if (!offer)
        (void) snprintf(text, MESSAGE_BYTES, "%s",
                        probe->refusal[0] ? probe->refusal : "does not offer this type");
    else if (rejection(offer, required))
        (void) snprintf(text, MESSAGE_BYTES, "%s", rejection(offer, required));
    else if (!best)
        (void) snprintf(text, MESSAGE_BYTES, "%s",
                        offer_is_partial(offer)
                            ? "serves only some shapes, and needs a plugin for the rest"
                            : NO_STAND_IN);
    else if (offer_is_partial(offer) && offer < best)
        serves = explain_partial(offer, best, required, text);
    else
        qmat_explain_rank(offer->impl.rank, best->impl.rank, best->plugin, best->forced, text);
    return (struct qmat_choice){sizeof(struct qmat_choice), probe->plugin->info.name,
                                offer ? offer->impl.kernels : "", text, serves};
}

static enum qmat_status no_implementation(const qmat_device *device,
                                          const struct requirements *required)
{
    qmat_fail(QMAT_UNSUPPORTED, "nothing serves %s on %s", qmat_type_get(required->type)->name,
              device->found->info.name);
    for (const struct plugin_probe *probe = device->probes; probe->plugin; probe++) {
        char text[MESSAGE_BYTES];
        const struct qmat_choice choice = explain_other(probe, required, NULL, text);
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

enum qmat_status qmat_select_for_op(qmat_device *device, struct selected_op *selected)
{
    const struct qmat_op *op = selected->op;
    enum qmat_status status;
    do {
        if (selected->weights)
            selected->offer = selected->weights->offer;
        else
            TRY(qmat_select(device, &(struct requirements){op->w->type, op->kind, op->precision, 0},
                            &selected->offer));
        TRY(qmat_select_partial(device, selected, true));
        if (offer_is_partial(selected->offer))
            return QMAT_OK;
        status = qmat_verify_variant(device, selected->offer, selected->offer, op);
    } while (status == QMAT_UNSUPPORTED && !selected->weights);
    return status;
}

/* With the verdicts locked. Runs the first checks of the partial offers that would serve. */
static enum qmat_status verify_partials(qmat_device *device, const struct requirements *required,
                                        const struct offer *holder)
{
    for (struct offer *offer = device->offers; offer < holder; offer++) {
        char text[MESSAGE_BYTES];
        if (offer_is_partial(offer) && offer->impl.type == required->type &&
            !rejection(offer, required) && explain_partial(offer, holder, required, text))
            TRY(qmat_verify(device, offer, holder, required));
    }
    return QMAT_OK;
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
    enum qmat_status status = find_best(device, &required, verify, &best);
    if (status == QMAT_OK && verify && best)
        status = verify_partials(device, &required, best);
    pthread_mutex_unlock(&device->verdicts);
    TRY(status);

    char text[MESSAGE_BYTES];
    if (best) {
        if (best->forced)
            (void) snprintf(text, sizeof text, "was asked for by name");
        else if (qmat_has_partial_above(device, best, required.ops))
            (void) snprintf(text, sizeof text,
                            "has the highest rank (%" PRId32 ") of those that take every shape",
                            best->impl.rank);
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
        const struct qmat_choice choice = explain_other(probe, &required, best, text);
        pthread_mutex_unlock(&device->verdicts);
        each(data, &choice);
    }
    return QMAT_OK;
}
